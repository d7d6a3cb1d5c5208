use std::sync::Arc;

use super::*;

fn marks_of(marking: Marking, records: &[&[(&str, &str)]]) -> Marks {
    let mut builder = Builder::new(0);
    for headers in records {
        let headers =
            headers.iter().map(|(key, value)| Header { key: key.as_bytes(), value: Some(value.as_bytes()) });
        builder.push_record(1000, None, Some(b"value"), &Vec::from_iter(headers));
    }
    Marks::of(Batch::parse(&builder.finish()).unwrap(), marking, 2000).unwrap()
}

fn filter(header: &str, expression: &str) -> TagFilter {
    TagFilter::parse(header, expression).unwrap().unwrap()
}

/// These bytes are stored. The summaries were worked out apart from this code, from `docs/file-format.md`.
#[test]
fn marks_have_the_documented_bytes() {
    let zone = [Arc::from("zone")];
    let stored = |marks: Marks| {
        let bytes = marks.encode()[..marks.size_bytes()].to_vec();
        assert_eq!(Marks::decode(&bytes, false), marks);
        bytes
    };
    assert_eq!(stored(marks_of(Marking::default(), &[&[("trace", "1")]])), b"");
    assert_eq!(
        stored(marks_of(Marking::default(), &[&[("tag", "paid")]])),
        0x0000_0040_0008_0400_u64.to_le_bytes()
    );
    let by_zone = Marking { headers: &zone, delay_ms: None };
    assert_eq!(
        stored(marks_of(by_zone, &[&[("zone", "north"), ("trace", "1")]])),
        0xf7f7_0400_2000_1000_u64.to_le_bytes()
    );

    let timed = |kind: u8, times_ms: [u64; 3], last: u64| {
        let fields = times_ms.iter().flat_map(|ms| ms.to_le_bytes().into_iter().take(6));
        Vec::from_iter(
            [0; 8].into_iter().chain([kind]).chain(fields).chain(last.to_le_bytes().into_iter().take(5)),
        )
    };
    let expiring = marks_of(Marking::default(), &[&[("ttl-ms", "5")], &[("ttl-ms", "9")]]);
    assert_eq!(stored(expiring), timed(1, [1005, 1009, 2000], 255));
    let delayed = marks_of(Marking { headers: &[], delay_ms: Some(70) }, &[&[("deliver-at", "5")], &[]]);
    assert_eq!(stored(delayed.appended_at(2001)), timed(2, [2001, 2070, 2000], 70));
}

#[test]
fn a_summary_never_rules_out_a_tag_that_is_there_and_mostly_rules_out_others() {
    let (mut rng, names) = (fastrand::Rng::with_seed(1), ["tag", "zone", "kind", "trace"]);
    let (zone, mut false_alarms) = ([Arc::from("zone")], 0);
    for _ in 0..2000 {
        let values = names.map(|_| rng.u32(..).to_string());
        let headers: Vec<_> = names.iter().zip(&values).map(|(name, value)| (*name, &**value)).collect();
        for marking in [Marking::default(), Marking { headers: &zone, delay_ms: None }] {
            let tags = marks_of(marking, &[&headers]).tags;
            assert!(headers.iter().all(|(name, value)| filter(name, value).may_accept(tags)));
            false_alarms += u32::from(filter("tag", "absent").may_accept(tags));
        }
    }
    assert!(false_alarms < 20, "{false_alarms}");
}

#[test]
fn filters_are_read_as_people_write_them_and_refused_otherwise() {
    assert_eq!(TagFilter::parse("tag", " * "), Ok(None));
    assert_eq!(filter("tag", "paid||käufer.v1-a_b"), filter("tag", " \"käufer.v1-a_b\"  ||\tpaid "));
    let many = vec!["a"; 257].join("||");
    let bad = [
        "", "||", "a ||", "|| a", "a | b", "a ||| b", "a && b", "a b", "a,b", "(a)", "!a", "a || *", "\"a",
        "'a'", "a\0", &many,
    ];
    for expression in bad {
        assert!(TagFilter::parse("tag", expression).is_err(), "{expression:?}");
    }
}

#[test]
fn the_levels_are_rocketmqs() {
    let seconds = (1..=18).map(|level| {
        let marks =
            marks_of(Marking { headers: &[], delay_ms: Some(0) }, &[&[("delay-level", &level.to_string())]]);
        let Timing::Due(schedule) = marks.timing else { panic!() };
        (schedule.last_ms - 2000) / 1000
    });
    let minutes = (1..=10).chain([20, 30, 60, 120]).map(|minutes| minutes * 60);
    assert!(seconds.eq([1, 5, 10, 30].into_iter().chain(minutes)));
}
