//! A broker's lives: how each one ends, and what happens to its files before the next.

use std::path::{Path, PathBuf};

use trunkline::unstable::broker::Broker;
use trunkline::unstable::store::StoreError;
use trunkline::unstable::store::fs::{Access, Fs, SimulatedFs};

use super::run::{CHECKPOINT, CONSUME_QUEUE, Run};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    PowerCut,
    Kill,
    FailedSync,
    /// These two end it only if they strike the log.
    ShortWrite,
    FullDisk,
    CleanStop,
}

impl Run {
    /// Several lives, of which at least the last ends in a power cut, and a recovery after each.
    /// Returns the broker that came after them.
    pub fn live_and_die(&mut self) -> Broker {
        use Ending::*;
        for _ in 0..self.rng.u8(1..5) {
            let endings =
                [PowerCut, PowerCut, PowerCut, Kill, Kill, FailedSync, ShortWrite, FullDisk, CleanStop];
            let ending = self.rng.choice(endings).unwrap();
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
            run.disk.reseed(operations);
            run.disk.cut_power_after(operations);
            run.clean_up(&broker);
            if !run.is_stricken() {
                self.trace(format_args!("the cleaner took {operations} operations"));
                return self.join(run);
            }
            run.trace(format_args!("cut at operation {operations}"));
            let ending = if run.one_in(4) { Ending::Kill } else { Ending::PowerCut };
            run.end_life(ending);
            run.start();
            self.join(run);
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
            Ending::ShortWrite => self.disk.fail_write_after(self.rng.u64(1..20)),
            Ending::FullDisk => self.cramp(),
            Ending::CleanStop => {}
        }
        self.work_until_stricken(&broker);
        if matches!(ending, Ending::ShortWrite | Ending::FullDisk) {
            self.note_if(
                self.is_stricken(),
                if ending == Ending::FullDisk { "full disk" } else { "short write" },
            );
            self.outlast_failed_writes(&broker);
        } else if self.disk.has_failed_sync() {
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
        if self.one_in(5) {
            self.flip_a_kept_bit();
        }
    }

    fn work_until_stricken(&mut self, broker: &Broker) {
        for _ in 0..self.rng.u32(..60) {
            if !self.is_stricken() {
                self.work(broker);
            }
        }
    }

    /// Something else takes nearly all the space that is left.
    fn cramp(&mut self) {
        // Coordinators refuse in ways that the model does not follow, so their disk fills up unannounced.
        if self.has_transactions || self.has_shares {
            return self.disk.fail_write_after(self.rng.u64(1..20));
        }
        self.is_cramped = true;
        self.disk.set_capacity(self.disk.bytes_used() + self.rng.choice([0, 500, 5000, 15_000]).unwrap());
    }

    /// Checkpoints, indexes and the cleaner try again after a failed write. The log does not.
    fn outlast_failed_writes(&mut self, broker: &Broker) {
        let has_failed = self.is_stricken();
        for _ in 0..self.rng.u8(..10) {
            self.work(broker);
        }
        self.disk.call_off_faults();
        match broker.store.write() {
            Err(StoreError::Poisoned) => self.note("failed write of the log"),
            result => {
                result.unwrap();
                self.keep_up(broker);
                self.is_cramped = false;
                self.acknowledge(broker);
                self.note_if(has_failed, "work resumed after a failed write");
                self.work_until_stricken(broker);
            }
        }
        self.is_cramped = false;
    }

    fn end_life(&mut self, ending: Ending) {
        self.readers.clear();
        self.untold_producers.clear();
        match ending {
            Ending::PowerCut => self.cut_power("power cut"),
            Ending::ShortWrite | Ending::FullDisk if self.rng.bool() => self.cut_power("power cut"),
            _ => self.kill(),
        }
    }

    /// Starts a broker, after some starts that a fault interrupts, and checks what it recovered.
    pub fn start(&mut self) -> Broker {
        let glimpses = self.meet_the_rot();
        let broker = self.open_through_faults().expect("nothing is damaged");
        self.check_recovery(&broker);
        glimpses.iter().for_each(|glimpse| glimpse.check(&broker));
        broker
    }

    /// Tries until no fault interrupts it. Fails only if a flipped bit makes the broker refuse.
    pub fn open_through_faults(&mut self) -> Option<Broker> {
        loop {
            let fault = self.rng.u8(..20);
            let is_full = fault == 9;
            match fault {
                0..6 => self.disk.cut_power_after(self.rng.u64(1..36)),
                6..8 => self.disk.fail_sync_after(self.rng.u64(1..12)),
                8 => self.disk.fail_write_after(self.rng.u64(1..8)),
                _ if is_full => self.disk.set_capacity(self.disk.bytes_used()),
                _ => {}
            }
            match self.open(&self.disk) {
                Ok(broker) if !self.is_stricken() && !is_full => {
                    self.disk.call_off_faults();
                    self.is_killed = false;
                    return Some(broker);
                }
                Err(error) if error.is_damage() && self.rot.is_some() => {
                    self.disk.call_off_faults();
                    return None;
                }
                result => self.survives("start", result.map(drop)),
            };
            self.note_if(self.disk.has_failed_sync(), "failed sync during recovery");
            self.note_if(self.disk.has_failed_write(), "failed write during recovery");
            self.note_if(self.rot.is_some(), "second fault beside a flipped bit");
            self.disk.call_off_faults();
            match (self.rng.bool(), self.epoch) {
                (true, _) => self.kill(),
                (false, -1) => self.cut_power("power cut during the first start"),
                (false, _) => self.cut_power("power cut during recovery"),
            }
        }
    }

    pub fn cut_power(&mut self, event: &'static str) {
        self.note(event);
        self.power_cuts += 1;
        let follows_kill = std::mem::take(&mut self.is_killed);
        self.note_if(follows_kill, "power cut after a kill");
        self.disk.power_on();
        self.at_risk += self.history.lose_power();
    }

    pub fn kill(&mut self) {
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
