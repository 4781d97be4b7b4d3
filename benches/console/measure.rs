//! Clocks, and what `/proc` says of a process.

use std::{
    fs,
    time::{Duration, Instant},
};

use crate::{pty::Pty, support::Project};

pub const SIZE: (u16, u16) = (160, 45);
const REST: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(10);

pub fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

pub fn quantile(times: &mut [Duration], share: f64) -> f64 {
    times.sort();
    times[((times.len() - 1) as f64 * share).round() as usize].as_secs_f64() * 1e3
}

pub fn report(what: &str, mut times: Vec<Duration>) {
    let [median, p99, worst] = [0.5, 0.99, 1.0].map(|share| quantile(&mut times, share));
    let p99 = if times.len() >= 100 { format!("p99 {p99:6.1} ms   ") } else { String::new() };
    println!("{what:<62} median {median:7.1} ms   {p99}worst of {} {worst:7.1} ms", times.len());
}

/// A field of `status`, such as `VmRSS`.
pub fn megabytes(process: u32, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes: f64 = status.split(field).nth(1)?.split_whitespace().nth(1)?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

/// User and system time, which are the two fields of `stat` after so many that follow the name.
fn ticks(process: &str, skipped: usize) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let fields = stat.rsplit(") ").next().unwrap().split(' ');
    TICK * fields.skip(skipped).take(2).map(|ticks| ticks.parse::<u32>().unwrap()).sum::<u32>()
}

/// Of the children that have been waited for.
pub fn children_cpu() -> Duration {
    ticks("self", 13)
}

/// Takes in what the console writes meanwhile.
pub fn watch(console: &mut Pty, time: Duration) {
    let until = Instant::now() + time;
    while console.read(until).is_ok() {}
}

pub fn first_frame(project: &Project, arguments: &[&str], sign: &str, samples: usize) -> Vec<Duration> {
    let time = |_| {
        let began = Instant::now();
        let mut console = Pty::spawn(&project.command(arguments), SIZE);
        console.sees(sign).sees("? help");
        let took = began.elapsed();
        console.press("q").finish();
        took
    };
    (0..samples).map(time).collect()
}

pub fn at_rest(what: &str, console: &mut Pty) {
    watch(console, Duration::from_secs(2));
    let process = console.id().to_string();
    let before = (ticks(&process, 11), console.output.len());
    watch(console, REST);
    let share = 100.0 * (ticks(&process, 11) - before.0).div_duration_f64(REST);
    let (written, resident) = (console.output.len() - before.1, megabytes(console.id(), "VmRSS").unwrap());
    println!("{what:<62} {share:.1}% of a core, {written} bytes written, {resident:.1} MB resident");
}
