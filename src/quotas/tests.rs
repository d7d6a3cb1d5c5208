use super::meter::{MAX_DEBTORS, SHARED_DEBTS};
use super::*;

fn entity(user: &str, client_id: &str) -> Entity {
    let name = |text: &str| match text {
        "" => Name::Absent,
        "<default>" => Name::Default,
        text => Name::Given(text.into()),
    };
    Entity([name(user), name(client_id), Name::Absent])
}

fn with(user: &str, client_id: &str, per_second: f64) -> Quotas {
    let mut quotas = Quotas::default();
    quotas.apply(entity(user, client_id), Rate::Produce, Some(per_second));
    quotas
}

#[test]
fn quotas_apply_in_kafkas_order() {
    let order = [
        ("ann", "app"),
        ("ann", "<default>"),
        ("ann", ""),
        ("<default>", "app"),
        ("<default>", "<default>"),
        ("<default>", ""),
        ("", "app"),
        ("", "<default>"),
    ];
    let mut quotas = Quotas::default();
    for (rank, (user, client_id)) in order.into_iter().enumerate() {
        quotas.apply(entity(user, client_id), Rate::Produce, Some(rank as f64 + 1.0));
    }
    assert_eq!(quotas.of_client(Rate::Fetch, "ann", "app"), None);
    for (rank, (user, client_id)) in order.into_iter().enumerate() {
        assert_eq!(quotas.of_client(Rate::Produce, "ann", "app").unwrap().per_second, rank as f64 + 1.0);
        quotas.apply(entity(user, client_id), Rate::Produce, None);
    }
    assert_eq!((quotas.revision(), quotas.size_bytes()), (None, 0));
}

#[test]
fn clients_share_a_quota_if_they_agree_in_the_parts_that_it_has() {
    let sharing = |user, client_id| {
        let (quotas, meter) = (with(user, client_id, 1000.0), Meter::new(0));
        let spend = |(user, client_id), bytes| {
            meter.spend(quotas.of_client(Rate::Produce, user, client_id).unwrap(), bytes, 0)
        };
        spend(("ann", "app"), 1000.0);
        [("ann", "app"), ("ann", "other"), ("bob", "app")].map(|client| spend(client, 0.0) > 0)
    };
    assert_eq!(sharing("<default>", ""), [true, true, false]);
    assert_eq!(sharing("", "<default>"), [true, false, true]);
    assert_eq!(sharing("<default>", "<default>"), [true, false, false]);
}

#[test]
fn a_client_that_waits_as_it_is_told_gets_its_rate_and_one_burst() {
    let (mut bucket, mut random) = (Bucket::default(), fastrand::Rng::with_seed(1));
    let (mut now_ms, mut bytes) = (1_000_000, 0.0);
    while now_ms < 1_100_000 {
        let amount = f64::from(random.u32(..5000));
        now_ms += bucket.spend(amount, 1000.0, 10_000, now_ms);
        bytes += amount;
    }
    assert!((bytes - (now_ms - 1_000_000 + 10_000) as f64).abs() < 2.0, "{bytes} by {now_ms}");
}

#[test]
fn a_raised_rate_shortens_the_wait_for_an_old_debt() {
    let mut bucket = Bucket::default();
    assert_eq!(bucket.spend(1e6, 1.0, 0, 0), 1_000_000_000);
    assert_eq!(bucket.spend(0.0, 1e6, 0, 0), 1000);
}

#[test]
fn any_number_of_client_ids_takes_bounded_memory_and_escapes_nothing() {
    let (quotas, meter) = (with("", "<default>", 1000.0), Meter::new(0));
    let spend = |number: usize, now_ms| {
        meter.spend(quotas.of_client(Rate::Produce, "ann", &number.to_string()).unwrap(), 1000.0, now_ms)
    };
    assert!((0..MAX_DEBTORS).all(|number| spend(number, 0) == 1000));
    let crowded =
        (1..=2 * SHARED_DEBTS as usize).all(|more| spend(MAX_DEBTORS + more, 0) == 1000 * more as i64);
    assert!(crowded && meter.debtors() == MAX_DEBTORS + 1);
    assert_eq!((spend(0, 0), spend(usize::MAX, 1000)), (2000, 1000));
    assert_eq!(meter.debtors(), 3);
}
