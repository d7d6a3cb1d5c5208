//! The time from killing a partition's leader until an application's write is acknowledged again.

use crate::application::Application;
use crate::figures::{Ratio, Target, quantile, show_median};
use crate::pace::Pace;
use crate::probe::time_succession;
use crate::trio::{KafkaTrio, Trio, Victim, start_set};

/// Kafka notices a dead broker only when its session ends, after 9 s by default. This is Trunkline's session.
const HASTY: [&str; 2] = ["broker.session.timeout.ms=2000", "broker.heartbeat.interval.ms=200"];

pub fn run(pace: &Pace) -> Vec<Ratio> {
    let worst_ms = kill_leaders("Trunkline", start_set(&[]), pace.kills, pace);
    kill_leaders("Kafka", KafkaTrio::start(&[], pace), pace.kafka_kills, pace);
    if pace.has_hasty_kafka {
        kill_leaders("Kafka with sessions of 2 s", KafkaTrio::start(&HASTY, pace), pace.kafka_kills, pace);
    }
    let name = "Trunkline's longest pause, in seconds";
    vec![Ratio { name, value: worst_ms / 1e3, target: Target::AtMost(3.0), flaw: None }]
}

/// Returns the application's longest pause, in milliseconds.
fn kill_leaders(name: &str, mut trio: impl Trio, kills: usize, pace: &Pace) -> f64 {
    let mut application = Application::start(&trio.bootstrap());
    let mut worst_ms: f64 = 0.0;
    for (victim, label) in [
        (Victim::LeaderOnly, "the leader"),
        (Victim::ControllerToo, "a leader that is the active controller"),
    ] {
        let (elections, pauses): (Vec<_>, Vec<_>) =
            (0..kills).map(|_| kill_leader(&mut trio, victim, &mut application, pace)).unzip();
        println!(" {name}, after killing {label}");
        worst_ms = worst_ms.max(quantile(&pauses, 1.0));
        show_median("a new leader acknowledges", "ms", elections);
        show_median("the Java producer writes again", "ms", pauses);
    }
    worst_ms
}

/// Returns the milliseconds until the probe's write, and until the application's.
fn kill_leader(
    trio: &mut impl Trio,
    victim: Victim,
    application: &mut Application,
    pace: &Pace,
) -> (f64, f64) {
    trio.choose(victim);
    pace.rest();
    let leader = trio.choose(victim);
    let succession = time_succession(trio, leader, Trio::kill);
    let pause =
        application.first_write_after(succession.offset).duration_since(succession.struck_at).unwrap();
    trio.restart(leader);
    (succession.milliseconds, pause.as_secs_f64() * 1e3)
}
