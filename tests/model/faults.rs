//! A broker's lives: how each one ends, and what happens to its files before the next.

use std::path::{Path, PathBuf};

use trunkline::unstable::broker::Broker;
use trunkline::unstable::store::fs::{Access, Fs, SimulatedFs};

use super::run::{CHECKPOINT, CONSUME_QUEUE, ROOT, Run};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    PowerCut,
    Kill,
    FailedSync,
    CleanStop,
}

impl Run {
    /// Several lives, of which at least the last ends in a power cut, and a recovery after each.
    /// Returns the broker that came after them.
    pub fn live_and_die(&mut self) -> Broker {
        use Ending::*;
        for _ in 0..self.rng.u8(1..5) {
            let ending = self.rng.choice([PowerCut, PowerCut, Kill, Kill, FailedSync, CleanStop]).unwrap();
            self.live(ending);
        }
        self.live(PowerCut);
        self.start()
    }

    /// Gives the cleaner plenty to do, and then cuts the power at each of its file operations in turn.
    pub fn cut_the_cleaner_short_everywhere(&mut self) {
        let broker = self.start();
        for _ in 0..70 {
            self.serve(&broker);
        }
        self.sync_by("sync", &broker, broker.store.sync());
        self.end_life(Ending::Kill);
        for operations in 1.. {
            let mut run = self.fork();
            let broker = run.open(&run.disk).unwrap();
            run.epoch += 1;
            run.disk.cut_power_after(operations);
            run.clean_up(&broker);
            if !run.is_stricken() {
                self.trace(format_args!("the cleaner took {operations} operations"));
                return self.events.append(&mut run.events);
            }
            run.trace(format_args!("cut at operation {operations}"));
            let ending = if run.one_in(4) { Ending::Kill } else { Ending::PowerCut };
            run.end_life(ending);
            run.start();
            self.events.append(&mut run.events);
        }
    }

    fn live(&mut self, ending: Ending) {
        let broker = self.start();
        // Work goes on for a while first, or most lives would be short.
        for _ in 0..self.rng.u32(..40) {
            self.work(&broker);
        }
        self.trace(format_args!("heading for {ending:?}"));
        match ending {
            Ending::PowerCut | Ending::Kill => self.disk.cut_power_after(self.rng.u64(1..40)),
            Ending::FailedSync => self.disk.fail_sync_after(self.rng.u64(1..10)),
            Ending::CleanStop => {}
        }
        for _ in 0..self.rng.u32(..60) {
            if !self.is_stricken() {
                self.work(&broker);
            }
        }
        if self.disk.has_failed_sync() {
            self.note("failed sync");
            self.may_forget = true;
            // Other threads go on for a moment before the process exits.
            for _ in 0..self.rng.u8(..5) {
                self.work(&broker);
            }
        } else if ending == Ending::CleanStop || self.one_in(8) {
            self.sync_by("close", &broker, broker.store.close());
            self.note_if(!self.is_stricken(), "clean stop");
        }
        self.end_life(ending);
        if self.one_in(3) {
            self.meddle();
        }
        if self.one_in(4) {
            self.choose_settings();
        }
    }

    fn end_life(&mut self, ending: Ending) {
        self.readers.clear();
        self.untold_producers.clear();
        match ending {
            Ending::PowerCut => self.cut_power("power cut"),
            _ => self.kill(),
        }
    }

    /// Starts a broker, after some starts that a fault interrupts, and checks what it recovered.
    pub fn start(&mut self) -> Broker {
        loop {
            match self.rng.u8(..10) {
                0..3 => self.disk.cut_power_after(self.rng.u64(1..36)),
                3 => self.disk.fail_sync_after(self.rng.u64(1..12)),
                _ => {}
            }
            match self.open(&self.disk) {
                Ok(broker) if !self.is_stricken() => {
                    self.disk.cut_power_after(u64::MAX);
                    self.disk.fail_sync_after(u64::MAX);
                    self.is_killed = false;
                    self.check_recovery(&broker);
                    let set_aside = self.disk.list(&Path::new(ROOT).join("set-aside"));
                    self.note_if(set_aside.is_ok(), "torn tail set aside");
                    return broker;
                }
                result => self.survives("start", result.map(drop)),
            };
            self.note_if(self.disk.has_failed_sync(), "failed sync during recovery");
            match (self.rng.bool(), self.epoch) {
                (true, _) => self.kill(),
                (false, -1) => self.cut_power("power cut during the first start"),
                (false, _) => self.cut_power("power cut during recovery"),
            }
        }
    }

    fn cut_power(&mut self, event: &'static str) {
        self.note(event);
        let follows_kill = std::mem::take(&mut self.is_killed);
        self.note_if(follows_kill, "power cut after a kill");
        self.disk.power_on();
        self.at_risk += self.history.lose_power();
    }

    fn kill(&mut self) {
        self.note("kill");
        self.is_killed = true;
        self.disk.kill_process();
    }

    /// Harms the files that can be rebuilt, as an operator or a bad disk might.
    fn meddle(&mut self) {
        self.may_forget = true;
        for path in derived_files(&self.disk) {
            let is_spared = !self.one_in(if path == Path::new(CHECKPOINT) { 2 } else { 4 });
            let file = self.disk.open(&path, Access::Write).unwrap();
            let size = file.size().unwrap();
            if is_spared || size == 0 {
                continue;
            }
            // Most of a small file is its header's padding.
            let at =
                if self.one_in(4) { self.rng.u64(..size) } else { self.rng.u64(4096.min(size - 1)..size) };
            let harm = self.rng.u8(..6);
            self.trace(format_args!("harm {harm} to {path:?} at {at} of {size}"));
            match harm {
                0 | 1 => self.disk.remove(&path).unwrap(),
                2 => file.set_size(at).unwrap(),
                _ => self.disk.flip_bit(&path, at, self.rng.u8(..8)),
            }
            self.note(if harm < 2 { "derived file removed" } else { "derived file damaged" });
        }
        if let Some((path, bytes)) = self.backup.take() {
            let file = self.disk.open(&path, Access::Create).unwrap();
            file.write_at(&bytes, 0).unwrap();
            file.sync().unwrap();
            self.trace(path.display());
            self.note("derived file put back as it once was");
        }
    }

    pub fn damage_the_checkpoint_in_use(&mut self) {
        if let Ok(size @ 1..) = self.disk.open(CHECKPOINT.as_ref(), Access::Read).and_then(|file| file.size())
        {
            self.disk.flip_bit(CHECKPOINT, self.rng.u64(4000.min(size - 1)..size), self.rng.u8(..8));
            self.may_forget = true;
            self.note("checkpoint damaged while in use");
        }
    }

    pub fn back_up_a_derived_file(&mut self) {
        let path = if self.rng.bool() {
            Some(CHECKPOINT.into())
        } else {
            self.rng.choice(derived_files(&self.disk))
        };
        self.backup = path.and_then(|path| contents(&self.disk, &path).map(|bytes| (path, bytes)));
    }
}

pub fn contents(disk: &SimulatedFs, path: &Path) -> Option<Vec<u8>> {
    let file = disk.open(path, Access::Read).ok()?;
    let mut bytes = vec![0; file.size().ok()? as usize];
    file.read_at(&mut bytes, 0).ok().map(|()| bytes)
}

pub fn derived_files(disk: &SimulatedFs) -> Vec<PathBuf> {
    let indexes = disk.list(CONSUME_QUEUE.as_ref()).unwrap_or_default();
    let mut paths: Vec<_> = indexes.iter().map(|name| Path::new(CONSUME_QUEUE).join(name)).collect();
    paths.extend(disk.open(CHECKPOINT.as_ref(), Access::Read).map(|_| CHECKPOINT.into()));
    paths
}
