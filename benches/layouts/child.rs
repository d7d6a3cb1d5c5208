//! Running a case in processes of its own, so that its memory, its descriptors and its limits are too.
//!
//! A child gets its job as an argument, and prints its figures or why it stopped. Both are JSON.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::mpsc::channel;
use std::time::Duration;
use std::{env, panic, thread};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::case::{Case, Kind, MIB, Part, Scale};
use crate::figures::Figures;
use crate::report::Row;
use crate::stop::Stop;
use crate::{reading, writing};

/// For the steps that cannot be cut short, such as creating partitions and draining.
const GRACE: Duration = Duration::from_secs(60);
/// A layout that loads more slowly than this runs out of time.
const MIN_LOAD_BYTES_A_SECOND: u64 = 16 * MIB;
const FULL_DISK_BYTES: u64 = 64 * MIB;

/// A case, and where it runs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub case: Case,
    pub scale: Scale,
    /// Canonical, as the kernel names it.
    pub dir: PathBuf,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Step {
    Write,
    Load,
    Recover,
    Cluster,
}

/// Runs a case in a new directory under `parent`, and deletes that.
pub fn measure(case: Case, scale: Scale, parent: &Path) -> io::Result<Vec<Row>> {
    let dir = TempDir::with_prefix_in("layouts-data-", parent)?;
    let job = Job { case, scale, dir: dir.path().canonicalize()? };
    let outcome = match case.part {
        Part::Writes => supervise(Step::Write, &job)?,
        Part::Reads => match supervise(Step::Load, &job)? {
            Ok(_) => supervise(Step::Recover, &job)?,
            stopped => stopped,
        },
    };
    let mut rows = vec![Row::new(case, outcome.clone())];
    if case.part == Part::Reads && case.layout == Kind::Trunkline {
        let outcome = if outcome.is_ok() { supervise(Step::Cluster, &job)? } else { outcome };
        rows.push(Row::new(Case { layout: Kind::Clustered, ..case }, outcome));
    }
    dir.close()?;
    Ok(rows)
}

fn supervise(step: Step, job: &Job) -> io::Result<Result<Figures, Stop>> {
    let mut command = Command::new(env::current_exe()?);
    let mut child =
        command.arg("--job").arg(serde_json::to_string(&(step, job))?).stdout(Stdio::piped()).spawn()?;
    let (stdout, (send, printed)) = (child.stdout.take().expect("it is piped"), channel());
    thread::spawn(move || send.send(io::read_to_string(stdout)));
    let allowed = GRACE
        + match job.case.part {
            Part::Writes => 2 * job.scale.write_time,
            Part::Reads => Duration::from_secs(job.scale.stored_bytes / MIN_LOAD_BYTES_A_SECOND),
        };
    let Ok(text) = printed.recv_timeout(allowed) else {
        child.kill()?;
        child.wait()?;
        return Ok(Err(Stop::Time(allowed.as_secs())));
    };
    let status = child.wait()?;
    serde_json::from_str(&text?).or_else(|_| cause_of_death(status, &job.dir).map(Err))
}

/// A full disk ends a child without a word if it meets a write through a mapping, or the store's threads.
fn cause_of_death(status: ExitStatus, dir: &Path) -> io::Result<Stop> {
    let space = rustix::fs::statvfs(dir)?;
    Ok(match status.signal() {
        Some(libc::SIGKILL) => Stop::Memory,
        _ if space.f_bavail * space.f_frsize < FULL_DISK_BYTES => Stop::Disk,
        _ => Stop::Failure(status.to_string()),
    })
}

/// The whole life of a child.
pub fn work(job: &str) -> ! {
    let (step, job): (Step, Job) = or_stop(serde_json::from_str(job).map_err(Into::into));
    // Other threads would wait for ever on one that has panicked.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        finish(Err(Stop::Failure(panic.payload_as_str().unwrap_or("a panic").to_owned())))
    }));
    tracing_subscriber::fmt().with_max_level(tracing::Level::ERROR).with_writer(io::stderr).init();
    let files = getrlimit(Resource::Nofile);
    let current = job.scale.max_open_files.into_iter().chain(files.maximum).min();
    or_stop(setrlimit(Resource::Nofile, Rlimit { current, ..files }).map_err(Into::into));
    finish(Ok(or_stop(match step {
        Step::Write => writing::measure(&job),
        Step::Load => reading::load(&job).map(|()| Figures::new()),
        Step::Recover => reading::recover_and_read(&job),
        Step::Cluster => reading::cluster_and_read(&job),
    })))
}

/// Ends the child on an error, from any of its threads.
pub fn or_stop<T>(result: io::Result<T>) -> T {
    result.unwrap_or_else(|error| finish(Err(Stop::of(&error))))
}

fn finish(outcome: Result<Figures, Stop>) -> ! {
    // The lock is never given back, so only one thread has the last word.
    let _stdout = io::stdout().lock();
    println!("{}", serde_json::to_string(&outcome).expect("it is plain data"));
    process::exit(0)
}
