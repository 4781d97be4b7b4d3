//! A system without user namespaces, made as Docker's default profile makes it: `unshare` is refused.

/// Runs `test` on a thread whose processes cannot make a namespace. It is skipped where there is no Landlock.
#[cfg(target_os = "linux")]
pub fn without_user_namespaces(test: impl FnOnce() + Send) {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    // This is asked first, because the answer is kept for the whole process.
    flightdeck::sandbox::supports_mount_masks();
    if !flightdeck::sandbox::can_confine() {
        return eprintln!("skipped: Landlock is off");
    }
    let (refusal, architecture) =
        (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH.try_into().unwrap());
    let filter = SeccompFilter::new([(libc::SYS_unshare, vec![])].into(), SeccompAction::Allow, refusal, architecture);
    let filter: BpfProgram = filter.unwrap().try_into().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            seccompiler::apply_filter(&filter).unwrap();
            test();
        });
    });
}

#[cfg(not(target_os = "linux"))]
pub fn without_user_namespaces(_: impl FnOnce() + Send) {}
