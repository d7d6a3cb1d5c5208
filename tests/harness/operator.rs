//! What an operator does to a running broker: its commands, and requests to its admin listener.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::Broker;
use super::process::verdict;

impl Broker {
    /// A command that speaks Kafka's protocol to this broker. Its arguments are parted by spaces.
    pub fn client_command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trunkline"));
        command
            .args(words.split(' '))
            .env_clear()
            .env("TRUNKLINE_BOOTSTRAP_SERVER", self.address().to_string());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs such a command on some input, and returns what it printed or else its refusal.
    pub fn feed(&self, words: &str, input: impl AsRef<[u8]>) -> Result<String, String> {
        let (mut process, input) = (self.client_command(words).spawn().unwrap(), input.as_ref());
        let mut stdin = process.stdin.take().unwrap();
        std::thread::scope(|scope| {
            // A command that is refused does not read it.
            scope.spawn(move || stdin.write_all(input));
            verdict(process.wait_with_output().unwrap())
        })
    }

    pub fn run(&self, words: &str) -> Result<String, String> {
        self.feed(words, "")
    }

    #[track_caller]
    pub fn run_for_json(&self, words: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{words} --json")).unwrap()).unwrap()
    }

    /// The whole reply of the admin listener to a GET with these lines of headers.
    pub fn exchange(&self, target: &str, headers: &str) -> String {
        let (mut stream, mut reply) =
            (TcpStream::connect(self.admin_address().unwrap()).unwrap(), String::new());
        let host = if headers.starts_with("Host") { "" } else { "Host: localhost:1\r\n" };
        write!(stream, "GET {target} HTTP/1.0\r\n{host}{headers}\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }

    /// Its status and its body.
    pub fn get(&self, target: &str) -> (u16, String) {
        let reply = self.exchange(target, "Accept: */*");
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    #[track_caller]
    pub fn get_json(&self, target: &str) -> Value {
        let (status, body) = self.get(target);
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    /// One series of `/metrics`, named without `trunkline_` and with its labels.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let (text, start) = (self.get("/metrics").1, format!("trunkline_{series} "));
        text.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok())
    }
}

/// One field of each object in a list.
pub fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|it| it[field].clone()).collect()
}

#[track_caller]
pub fn assert_says(text: String, words: &str) {
    assert!(text.contains(words), "{text}");
}

/// For a command whose reader has gone, as `head` does.
pub fn closed_pipe() -> Stdio {
    std::io::pipe().unwrap().1.into()
}
