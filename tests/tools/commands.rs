//! `verify`, `dump`, `export`, `rebuild` and `repair` as an operator runs them.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};
use trunkline::unstable::batch::Builder;

use crate::harness::{Broker, Topic, closed_pipe};
use crate::recovery::{assert_mentions, commit_request, entries, files_in, fingerprint, flip, segments};
use crate::security::secured;
use crate::transactions::producer::{Producer, Protocol};

/// Returns the exit code, standard output and standard error.
pub fn run(broker: &Broker, arguments: &[&str]) -> (i32, String, String) {
    let output = broker.command(&[&["store"], arguments].concat()).output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), out, errors)
}

#[track_caller]
fn printed(broker: &Broker, arguments: &[&str]) -> String {
    let (code, out, errors) = run(broker, arguments);
    assert_eq!(code, 0, "{out}{errors}");
    out
}

/// Several segments, in which the partitions of `orders` take turns. Each has 40 records with the keys k0 to k9.
fn filled() -> Broker {
    let broker = Broker::start_with(&["mappedFileSizeConsumeQueue=1024"]);
    let mut client = broker.connect();
    client.create_topic_with("orders", 2, &[("retention.ms", "-1")]);
    for (offset, partition) in (0..40).flat_map(|offset| [(offset, 0), (offset, 1)]) {
        let mut batch = Builder::new(1000);
        batch.push(
            Some(format!("k{}", offset % 10).as_bytes()),
            Some(format!("{partition}/{offset}").as_bytes()),
        );
        client.produce_all([("orders", partition, batch.finish())]);
    }
    broker
}

fn stopped() -> Broker {
    let mut broker = filled();
    broker.stop();
    broker
}

#[test]
fn each_tool_refuses_a_running_broker_and_a_path_that_is_no_store() {
    const TOOLS: [&str; 5] = ["verify", "dump", "export", "rebuild", "repair"];
    let mut broker = Broker::start();
    let assert_refused = |broker: &Broker, reason| {
        for (code, out, errors) in TOOLS.map(|tool| run(broker, &[tool])) {
            assert_eq!((code, &*out), (1, ""));
            assert_mentions(&errors, &[reason]);
        }
    };
    assert_refused(&broker, "locked by another process");
    broker.stop();
    fs::remove_dir_all(broker.data_dir()).unwrap();
    assert_refused(&broker, "holds no Trunkline data");
    fs::create_dir(broker.data_dir()).unwrap();
    assert_refused(&broker, "holds no Trunkline data");
    assert!(files_in(&broker.data_dir()).is_empty());
}

#[test]
fn the_tools_that_read_change_nothing_even_after_a_crash() {
    let mut broker = filled();
    broker.kill();
    let last = segments(&broker).pop().unwrap();
    flip(&last, entries(&last).pop().unwrap().places.end + 7);
    fs::remove_file(broker.data_dir().join("lock")).unwrap();
    let before = fingerprint(&broker.data_dir());
    assert_mentions(&printed(&broker, &["verify"]), &["left for the next start", "The store is healthy."]);
    assert_eq!(printed(&broker, &["dump", "--topic", "orders"]).lines().count(), 80);
    assert_mentions(&printed(&broker, &["export"]), &["\"end_offset\": 40"]);
    assert_eq!(fingerprint(&broker.data_dir()), before);
}

#[test]
fn a_rebuild_mends_every_file_that_verify_finds_bad_outside_the_log() {
    let mut broker = stopped();
    printed(&broker, &["rebuild"]);
    let (dir, exported) = (broker.data_dir(), printed(&broker, &["export"]));
    let indexes = ["consumequeue", "index"].map(|name| (files_in(&dir.join(name)).remove(0), 4100));
    let others = [("checkpoint", 4200), ("meta", 4200), ("meta", 8300), ("lock", 9)]
        .map(|(it, at)| (dir.join(it), at));
    for (path, place) in indexes.into_iter().chain(others).chain([(segments(&broker).remove(0), 4100)]) {
        flip(&path, place);
        let (code, out, _) = run(&broker, &["verify"]);
        assert_eq!(code, 3, "{out}");
        assert_mentions(&out, &[&format!("{path:?} is damaged"), "trunkline store rebuild"]);
        printed(&broker, &["rebuild"]);
        assert_mentions(&printed(&broker, &["verify"]), &["healthy"]);
        assert_eq!(printed(&broker, &["export"]), exported);
    }
    broker.restart();
    assert!(!broker.log().contains("rebuilding"));
    assert_eq!(broker.connect().read("orders", 1).len(), 40);
}

#[test]
fn losses_are_named_before_anything_is_changed_and_need_a_yes() {
    let broker = stopped();
    let segment = segments(&broker).remove(1);
    let bad = entries(&segment).remove(3);
    flip(&segment, bad.places.start + 70);
    let before = fingerprint(&broker.data_dir());
    let loss =
        format!("Lost offsets {0} to {0} of topic \"orders\" partition {1}.", bad.offset, bad.queue % 2);

    let (code, out, _) = run(&broker, &["verify"]);
    assert_eq!(code, 4);
    assert_mentions(&out, &[&loss, "trunkline store repair"]);
    let (code, out, errors) = run(&broker, &["repair"]);
    assert_eq!(code, 1);
    assert_mentions(&(out + &errors), &[&loss, "nothing was changed", "--yes"]);
    let unread = broker.command(&["store", "repair", "--yes"]).stdout(closed_pipe()).output().unwrap();
    assert_eq!(unread.status.code(), Some(1));
    let (code, _, errors) = run(&broker, &["rebuild"]);
    assert_eq!(code, 1);
    assert_mentions(&errors, &["is damaged", "trunkline store repair"]);
    let (code, out, errors) = run(&broker, &["dump", "--topic", "orders"]);
    assert_eq!((code, out.lines().count()), (4, 79));
    assert_mentions(&errors, &[&format!("{segment:?} is damaged")]);
    let (code, out, errors) =
        run(&broker, &["dump", "--from-position", &bad.position.to_string(), "--limit", "1"]);
    assert_eq!((code, out.lines().count()), (4, 1));
    assert_mentions(&errors, &[&format!("{segment:?} is damaged")]);
    assert_eq!(fingerprint(&broker.data_dir()), before);

    assert!(broker.command(&["store", "repair", "--yes"]).output().unwrap().status.success());
    assert_mentions(&printed(&broker, &["verify"]), &["healthy"]);
}

#[test]
fn a_repair_says_that_it_cuts_a_torn_write_too() {
    let mut broker = filled();
    broker.kill();
    let all = segments(&broker);
    let (first, last) = (&all[0], &all[all.len() - 1]);
    flip(first, entries(first).pop().unwrap().places.start + 70);
    assert!(!run(&broker, &["repair"]).1.contains("torn"));
    flip(last, entries(last).pop().unwrap().places.end + 7);
    assert_mentions(&run(&broker, &["repair"]).1, &["last 8 bytes"]);
}

#[test]
fn dump_shows_what_each_filter_selects() {
    let broker = stopped();
    let lines = |filters: &[&str]| -> Vec<Value> {
        let out = printed(&broker, &[&["dump", "--json", "--records"], filters].concat());
        out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let values = |filters: &[&str]| {
        Vec::from_iter(lines(filters).iter().map(|it| it["records"][0]["value"].as_str().unwrap().to_owned()))
    };
    let one = ["--topic", "orders", "--partition", "1"];
    assert_eq!(values(&[&one[..], &["--from-offset", "30", "--to-offset", "31"]].concat()), ["1/30", "1/31"]);
    assert_eq!(values(&[&one[..], &["--key", "k7"]].concat()), ["1/7", "1/17", "1/27", "1/37"]);
    assert_eq!(values(&["--queue", "1048576", "--limit", "2"]), ["0/0", "0/1"]);

    let all = lines(&[]);
    let stored = segments(&broker).into_iter().flat_map(|path| entries(&path));
    assert!(all.iter().map(|it| it["position"].as_u64().unwrap()).eq(stored.map(|it| it.position)));
    for (field, from, to) in
        [("position", "--from-position", "--to-position"), ("append_time", "--since", "--until")]
    {
        let [first, last] = [30, 70].map(|number| all[number][field].as_i64().unwrap());
        let expected = all.iter().filter(|it| (first..=last).contains(&it[field].as_i64().unwrap()));
        assert!(lines(&[from, &first.to_string(), to, &last.to_string()]).iter().eq(expected), "{field}");
    }
    for (filters, reason) in [
        (&["dump", "--topic", "order"][..], "no topic \"order\""),
        (&["dump", "--topic", "orders", "--partition", "2"], "partitions 0 to 1"),
        (&["dump", "--from-offset", "5", "--to-offset", "4"], "ends before it begins"),
    ] {
        assert_mentions(&run(&broker, filters).2, &[reason]);
    }
}

#[test]
fn dump_keeps_records_as_text_and_ends_quietly_when_its_reader_leaves() {
    let mut broker = Broker::start();
    let mut client = broker.connect();
    client.create_topic("orders", 1);
    client.produce("orders", 0, &["\u{1b}[2J\n\u{9b}\"".repeat(30_000)]);
    broker.stop();
    for format in [&["dump", "--records", "--topic", "orders"][..], &["dump", "--records", "--json"]] {
        assert!(!printed(&broker, format).contains(['\u{1b}', '\u{9b}']));
    }
    assert_eq!(printed(&broker, &["dump", "--records", "--topic", "orders"]).lines().count(), 2);

    let mut command = broker.command(&["store", "dump", "--records"]);
    let mut dump = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(dump.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let output = dump.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
}

#[test]
fn export_shows_the_state_whether_or_not_there_is_a_checkpoint() {
    let mut broker = Broker::start();
    let client = &mut broker.connect();
    let orders =
        Topic { name: "orders".into(), id: client.create_topic_with("orders", 1, &[("retention.ms", "-1")]) };
    client.create_topic_with("paid", 1, &[("view.source", "orders"), ("view.filter", "paid")]);
    client.create_topic_with("later", 1, &[("delay.target", "orders"), ("delay.ms", "3600000")]);
    client.produce("orders", 0, &["one", "two"]);
    client.produce("later", 0, &["three"]);
    Producer::start(client, "open", Protocol::Second, 600_000).write(client, &orders, "a=1");
    client.call(8, &commit_request("billing", "orders", 0, 2));
    broker.stop();

    let text = printed(&broker, &["export"]);
    let export: Value = serde_json::from_str(&text).unwrap();
    let topic = export["topics"].as_array().unwrap().iter().find(|topic| topic["name"] == "orders").unwrap();
    assert_eq!(topic["configs"], json!({"retention.ms": "-1"}));
    let offsets =
        json!([{"partition": 0, "queue": 1 << 20, "start_offset": 0, "stable_offset": 2, "end_offset": 3}]);
    assert_eq!(topic["partitions"], offsets);
    for (pointer, expected) in [
        ("/views/0/source", json!("orders")),
        ("/views/0/configs/view.filter", json!("paid")),
        ("/delays/topics/0/target", json!("orders")),
        ("/groups/0/id", json!("billing")),
        ("/groups/0/offsets/0/offset", json!(2)),
        ("/transactions/0/state", json!("Ongoing")),
    ] {
        assert_eq!(export.pointer(pointer), Some(&expected), "{pointer} in {text}");
    }
    assert!(
        export["delays"]["topics"][0]["pending_until_ms"].as_i64()
            > export["delays"]["cursor"]["due_ms"].as_i64()
    );
    fs::remove_file(broker.data_dir().join("checkpoint")).unwrap();
    assert_eq!(printed(&broker, &["export"]), text);
}

#[test]
fn neither_dump_nor_export_shows_a_credential() {
    let alice = "sasl.scram.initial.users=SCRAM-SHA-256=[name=alice,password=secret]";
    let mut broker = secured("SASL_PLAINTEXT").set(alice).start();
    broker.stop();
    let dump = printed(&broker, &["dump", "--queue", "0", "--records"]);
    let credential = dump.lines().find(|line| line.contains("alice")).expect("the user was made");
    assert!(credential.ends_with("value=(withheld)"), "{credential}");
    let dump = printed(&broker, &["dump", "--queue", "0", "--records", "--json"]);
    assert_mentions(&dump, &[r#"alice","value":null,"headers":[],"withheld":true"#]);
    assert!(!printed(&broker, &["export"]).contains("alice"));
}
