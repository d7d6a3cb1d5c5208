//! Cases that random work is too unlikely to reach, judged by the same model.

use std::rc::Rc;

use trunkline::unstable::broker::Clock;
use trunkline::unstable::store::StoreError;
use trunkline::unstable::store::cleaner::Pace;
use uuid::Uuid;

use super::config::Config;
use super::expected::Change;
use super::run::Run;

struct OnRest<F>(F);

impl<F: FnMut()> Pace for OnRest<F> {
    fn rest(&mut self) -> Result<(), StoreError> {
        self.0();
        Ok(())
    }
}

#[test]
fn a_topic_that_becomes_compacted_while_the_cleaner_works_is_compacted_whole() {
    for moment in 1..=6 {
        let mut run = Run::new(moment);
        let (broker, name) = (run.start(), "red");
        let [kept, compacted] = ["delete", "compact"].map(|policy| Rc::new(Config::eager(policy)));
        run.request(
            &broker,
            vec![Change::Create { name, id: Uuid::from_u128(7), partitions: 1, config: kept }],
        );
        run.leave_small_segments(&broker);
        run.sync_by("checkpoint", &broker, broker.store.checkpoint());

        let (now_ms, mut rests) = (run.clock.wall_ms(), 0);
        let mut pace = OnRest(|| {
            rests += 1;
            if rests == moment {
                run.request(&broker, vec![Change::Configure { name, config: compacted.clone() }]);
                run.give_leave(&broker, now_ms);
            }
        });
        broker.store.clean(now_ms, &mut pace).unwrap();
        run.clean_up(&broker);
        run.check_cleaned(&broker);
        assert!(run.events.contains("one record left for each key"));
    }
}

#[test]
fn offset_commits_do_not_grow_the_disk() {
    let mut run = Run::new(0);
    let store = run.settings.store_mut();
    (store.segment_bytes, store.segment_index_bytes, store.checkpoint_bytes) = (16_000, 32_000, 16_000);
    let broker = run.start();
    run.change_topics(&broker);
    let [early_bytes, late_bytes] = [40, 120].map(|rounds| {
        let used = (0..rounds).map(|_| {
            (0..50).for_each(|_| run.commit_offsets(&broker));
            run.sync_by("sync", &broker, broker.store.sync());
            broker.store.upkeep().unwrap();
            run.clean_until_idle(&broker);
            run.disk.bytes_used()
        });
        used.max().unwrap()
    });
    assert!(broker.store.lock().end().0 > 4 * early_bytes, "too little was written to tell");
    assert!(late_bytes < early_bytes + early_bytes / 4, "{early_bytes} bytes grew to {late_bytes}");
    run.check_rebuild(&broker);
}
