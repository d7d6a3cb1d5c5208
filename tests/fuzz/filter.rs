//! The filter of a view, judged by a second statement of its grammar. An input is a header's name, a filter, and
//! values for that header, with a zero byte between each two.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use trunkline::unstable::batch::{Batch, Builder, Filter, Header, Marking, Marks, TagFilter, Verdict};

use super::fixture::NOW_MS;

const TAG: &str = r#""([^"]*)"|([^\s\p{Cc}|&()!*"',=<>]+)"#;
const MAX_TAGS: usize = 256;

static TAGS: LazyLock<Regex> = LazyLock::new(|| Regex::new(TAG).unwrap());
static GRAMMAR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"^\s*(?:{TAG})(?:\s*\|\|\s*(?:{TAG}))*\s*$")).unwrap());

pub fn seeds() -> Vec<Vec<u8>> {
    let longest = format!("tag\0{}", ["t"; MAX_TAGS].join("||"));
    ["tag\0*", "tag\0paid || shipped\0paid\0lost", "zone\0 \"on hold\"||\"\" || é\0on\0", &longest]
        .map(Vec::from)
        .into()
}

pub fn run(input: &[u8]) {
    let mut fields = input.split(|byte| *byte == 0);
    let [header, expression] = [(); 2].map(|()| String::from_utf8_lossy(fields.next().unwrap_or_default()));
    let tags = TAGS.captures_iter(&expression).map(|found| found.extract::<1>().1[0].as_bytes());
    let tags: Vec<_> = tags.collect();
    let is_valid = GRAMMAR.is_match(&expression) && tags.len() <= MAX_TAGS;
    let filter = match TagFilter::parse(&header, &expression) {
        Ok(Some(filter)) => Arc::new(filter),
        Ok(None) => return assert_eq!(expression.trim(), "*"),
        Err(message) => return assert!(!is_valid && !message.contains(char::is_control), "{message}"),
    };
    assert!(is_valid, "{expression:?} was accepted");

    let summarised = [Arc::from(&*header)];
    for value in tags.iter().copied().take(4).chain(fields.take(8)) {
        let mut builder = Builder::new(NOW_MS);
        builder.push_record(NOW_MS, None, None, &[Header { key: header.as_bytes(), value: Some(value) }]);
        let bytes = builder.finish();
        let batch = Batch::parse(&bytes).unwrap();
        let records = batch.records().unwrap();
        assert_eq!(filter.accepts(&records.iter().next().unwrap().unwrap()), tags.contains(&value));
        // The view may have been made before the batch was written, or after.
        for headers in [&summarised[..], &["other".into()], &[]] {
            let marks = Marks::of(batch, Marking { headers, delay_ms: None }, NOW_MS).unwrap();
            check_verdict(&Filter { tags: [filter.clone()].into(), ..Filter::default() }, batch, marks);
        }
    }
}

/// What a filter makes of a batch's marks must be what it would make of its records.
pub fn check_verdict(filter: &Filter, batch: Batch<'_>, marks: Marks) {
    let verdict = filter.judge(&marks, batch.max_timestamp_ms());
    for record in batch.records().unwrap().iter().flatten() {
        let is_wanted = filter.accepts(&record, marks.timing);
        match verdict {
            Verdict::Skip => assert!(!is_wanted || !filter.timestamps_ms.contains(&record.timestamp_ms)),
            Verdict::Whole => assert!(is_wanted),
            Verdict::Sift(timing) => assert_eq!(filter.accepts(&record, timing), is_wanted),
        }
    }
}
