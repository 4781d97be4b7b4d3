//! What the engine's process holds, read from `/proc`, what its state folder holds, and whether those have grown.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
};

/// Over the whole soak.
pub const SAMPLES: u32 = 300;

pub struct Gauge {
    pub pid: i32,
    /// Where its servers and commands run, by which one is known even if it has lost its parent.
    pub folder: PathBuf,
    pub state: PathBuf,
}

#[derive(Clone, Copy)]
pub struct Sample {
    resident_kb: u64,
    /// The part that is not the program's own code, which is read in as it is first run.
    heap_kb: u64,
    files: u64,
    threads: u64,
    pub children: u64,
    /// Without the logs, which level off only when a week of them is kept.
    state_kb: u64,
    logs_kb: u64,
}

fn size_kb(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size_kb(&entry.path())).sum(),
        Err(_) => path.symlink_metadata().map_or(0, |file| file.len() / 1000),
    }
}

/// The fields of `/proc/PID/stat` after the name, from the state on.
fn stat(process: &str) -> Vec<u64> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    stat.rsplit(") ").next().unwrap().split(' ').map(|field| field.parse().unwrap_or(0)).collect()
}

impl Gauge {
    /// Of this program, the engine and the children that it has waited for. Linux counts hundredths of a second.
    pub fn cpu_seconds(&self) -> f64 {
        let ticks = |process: &str| stat(process).iter().skip(11).take(4).sum::<u64>();
        (ticks("self") + ticks(&self.pid.to_string())) as f64 / 100.0
    }

    /// Zombies count.
    pub fn children(&self) -> u64 {
        let names = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let is_ours = |name: &String| {
            stat(name).get(1) == Some(&(self.pid as u64))
                || fs::read_link(format!("/proc/{name}/cwd")).is_ok_and(|cwd| cwd == self.folder)
        };
        names.filter(|name| name.parse().is_ok_and(|pid: i32| pid != self.pid)).filter(is_ours).count() as u64
    }

    pub fn sample(&self) -> Sample {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap();
        let field = |name: &str| status.split(name).nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
        let logs_kb = size_kb(&self.state.join("logs"));
        Sample {
            state_kb: size_kb(&self.state) - logs_kb,
            logs_kb,
            resident_kb: field("VmRSS:"),
            heap_kb: field("RssAnon:"),
            files: fs::read_dir(format!("/proc/{}/fd", self.pid)).unwrap().count() as u64,
            threads: field("Threads:"),
            children: self.children(),
        }
    }
}

impl Sample {
    pub const TITLES: &str = "resident MB  heap MB  files  threads  children  state MB  logs MB";

    pub fn median(samples: &[Self]) -> Self {
        let of = |part: fn(&Self) -> u64| {
            let mut values: Vec<u64> = samples.iter().map(part).collect();
            values.sort();
            values[values.len() / 2]
        };
        Self {
            resident_kb: of(|sample| sample.resident_kb),
            heap_kb: of(|sample| sample.heap_kb),
            files: of(|sample| sample.files),
            threads: of(|sample| sample.threads),
            children: of(|sample| sample.children),
            state_kb: of(|sample| sample.state_kb),
            logs_kb: of(|sample| sample.logs_kb),
        }
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [resident, heap, state, logs] =
            [self.resident_kb, self.heap_kb, self.state_kb, self.logs_kb].map(|kb| kb as f64 / 1000.0);
        write!(
            f,
            "{resident:11.1} {heap:8.1} {:6} {:8} {:9} {state:9.1} {logs:8.1}",
            self.files, self.threads, self.children
        )
    }
}

/// Sets the last third beside the middle one; in the first, caches and pools fill. Flat is within a tenth, or within
/// what the work in flight varies by.
pub fn growth(samples: &[Sample]) -> Vec<String> {
    let third = samples.len() / 3;
    let (before, after) = (Sample::median(&samples[third..2 * third]), Sample::median(&samples[2 * third..]));
    let parts = [
        ("the heap, in kB,", before.heap_kb, after.heap_kb, 2000),
        ("the state folder, in kB,", before.state_kb, after.state_kb, 0),
        ("open files", before.files, after.files, 8),
        ("threads", before.threads, after.threads, 3),
        ("child processes", before.children, after.children, 4),
    ];
    let grown = parts.into_iter().filter(|(_, before, after, noise)| *after > before + (before / 10).max(*noise));
    grown.map(|(what, before, after, _)| format!("{what} grew from {before} to {after}")).collect()
}
