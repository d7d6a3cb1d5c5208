//! Bad options are refused before anything is sent.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::process::Command;

use super::bench;

#[track_caller]
fn assert_refused(command: &mut Command, reason: &str) {
    let output = command.output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(1 | 2)), "{output:?}");
    assert!(log.starts_with("error: ") && log.contains(reason), "{log}");
}

#[test]
fn the_address_is_required_and_needs_a_host_and_a_port() {
    let program = || Command::new(env!("CARGO_BIN_EXE_trunkline"));
    assert_refused(program().arg("bench"), "--bootstrap-server");
    for address in ["", ":", "127.0.0.1", "127.0.0.1:0", "127.0.0.1:65536"] {
        assert_refused(program().args(["bench", "--bootstrap-server", address]), "expected HOST:PORT");
    }
}

#[test]
fn a_number_out_of_range_is_refused_before_connecting() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let cases = [
        "--topics 0",
        "--topics 100001",
        "--partitions 0",
        "--partitions 1000001",
        "--topics 100000 --partitions 11",
        "--topics 100000 --partitions 1000000",
        "--record-size 0",
        "--batch-size 0",
        "--batch-size 30000000",
        "--batch-size 1000000 --connections 4096",
        "--batches-per-request 0",
        "--connections 0",
        "--in-flight 0",
        "--acks 2",
        "--rate 0",
        "--duration 0",
        "--duration NaN",
        "--warm-up 1e30",
    ];
    for options in cases {
        assert_refused(
            &mut bench(listener.local_addr().unwrap(), options),
            options.split(' ').next().unwrap(),
        );
    }
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
