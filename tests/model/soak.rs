//! The long run: seed after seed of every model, until enough power cuts have been survived.

use super::run::Run;
use super::*;

const MODELS: [(&str, Scenario); 5] = [
    ("plain", plain),
    ("cleaner", with_the_cleaner),
    ("transactions", with_transactions),
    ("share groups", with_share_groups),
    ("delays", features::scenario),
];

/// `MODEL_POWER_CUTS` sets another count, and `MODEL_SEEDS` another first seed.
#[test]
#[ignore = "takes long: cargo test --profile soak --test main soak -- --ignored --nocapture"]
fn a_hundred_thousand_power_cuts_lose_nothing() {
    let wanted = std::env::var("MODEL_POWER_CUTS").map_or(100_000, |text| text.parse().unwrap());
    let (mut cuts, mut failures) = ([0; MODELS.len()], 0);
    for seed in chosen_seeds().map_or(0, |seeds| seeds.start).. {
        for ((name, scenario), cuts) in MODELS.iter().zip(&mut cuts) {
            let mut run = Run::new(seed);
            if attempt(|| scenario(&mut run)).is_err() {
                println!("MODEL_SEEDS={seed} fails in the model of {name}");
                failures += 1;
            }
            *cuts += run.power_cuts;
        }
        let total: u64 = cuts.iter().sum();
        let is_over = total >= wanted || failures >= 10;
        if is_over || seed % 200 == 0 {
            let shares: Vec<_> =
                MODELS.iter().zip(cuts).map(|((name, _), cuts)| format!("{name} {cuts}")).collect();
            println!("up to seed {seed}: {total} power cuts ({}), {failures} failures", shares.join(", "));
        }
        if is_over {
            break;
        }
    }
    assert_eq!(failures, 0);
}
