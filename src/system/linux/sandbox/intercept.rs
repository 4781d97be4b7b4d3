//! Pauses a confined program at each call that opens, creates, removes or renames a file, and asks a [`FileCheck`].
//!
//! It uses seccomp's user notifications. See `seccomp_unotify(2)`.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    mem::MaybeUninit,
    os::{
        fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd},
        unix::{ffi::OsStrExt, fs::FileExt, net::UnixDatagram},
    },
    path::{Path, PathBuf},
};

use libc::{c_int, c_long, sock_filter};
use rustix::{
    event::{PollFd, PollFlags, poll},
    net,
};

use super::syscalls::X32;
use crate::system::{FileCall, FileCheck};

const CALLS: &[c_long] = &[
    libc::SYS_openat,
    libc::SYS_openat2,
    libc::SYS_truncate,
    libc::SYS_mkdirat,
    libc::SYS_mknodat,
    libc::SYS_symlinkat,
    libc::SYS_linkat,
    libc::SYS_unlinkat,
    libc::SYS_renameat2,
    #[cfg(not(target_arch = "riscv64"))]
    RENAMEAT,
];
/// The `libc` crate does not name it on every architecture.
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

/// Newer architectures have only the forms that end in `at`.
#[cfg(target_arch = "x86_64")]
const OLD_CALLS: &[c_long] = &[
    libc::SYS_open,
    libc::SYS_creat,
    libc::SYS_mkdir,
    libc::SYS_mknod,
    libc::SYS_symlink,
    libc::SYS_link,
    libc::SYS_unlink,
    libc::SYS_rename,
];
#[cfg(not(target_arch = "x86_64"))]
const OLD_CALLS: &[c_long] = &[];

/// Landlock does not cover these.
const ATTRIBUTE_CALLS: &[c_long] = &[
    libc::SYS_fchmodat,
    FCHMODAT2,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
];
const FCHMODAT2: c_long = 452;

/// The child's half. It is built before the fork, because nothing may be allocated after it.
pub struct NotifyFilter {
    program: Vec<sock_filter>,
    parent: UnixDatagram,
}

/// Our half.
pub struct Supervisor {
    child: UnixDatagram,
    check: FileCheck,
}

pub fn prepare(check: FileCheck) -> io::Result<(NotifyFilter, Supervisor)> {
    let statement = |code: u32, k: u32| sock_filter { code: code as u16, jt: 0, jf: 0, k };
    // The call's number comes first in the data. The other filters refuse a foreign architecture.
    let mut program = vec![
        statement(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0),
        statement(libc::BPF_ALU | libc::BPF_AND | libc::BPF_K, !(X32 as u32)),
    ];
    let attribute_calls = if super::supports_mount_masks() { &[] } else { ATTRIBUTE_CALLS };
    for call in CALLS.iter().chain(OLD_CALLS).chain(attribute_calls) {
        program.push(sock_filter { jf: 1, ..statement(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, *call as u32) });
        program.push(statement(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_USER_NOTIF));
    }
    program.push(statement(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW));
    let (parent, child) = UnixDatagram::pair()?;
    child.set_nonblocking(true)?;
    Ok((NotifyFilter { program, parent }, Supervisor { child, check }))
}

impl NotifyFilter {
    /// Runs in the child. A process can have only one supervisor, so in some containers nothing is installed.
    #[allow(unsafe_code)]
    pub fn install(&mut self) -> io::Result<()> {
        let program = libc::sock_fprog { len: self.program.len() as u16, filter: self.program.as_mut_ptr() };
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        // SAFETY: `program` and the instructions that it points to outlive the call, which only reads them.
        let listener =
            unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) };
        if listener < 0 {
            return Ok(());
        }
        // SAFETY: the kernel has just given us this descriptor, and it stays open until `exec`.
        let listener = [unsafe { BorrowedFd::borrow_raw(listener as RawFd) }];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = net::SendAncillaryBuffer::new(&mut space);
        control.push(net::SendAncillaryMessage::ScmRights(&listener));
        net::sendmsg(&self.parent, &[], &mut control, net::SendFlags::empty())?;
        Ok(())
    }
}

fn receive_descriptor(socket: &UnixDatagram) -> Option<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = net::RecvAncillaryBuffer::new(&mut space);
    net::recvmsg(socket, &mut [], &mut control, net::RecvFlags::CMSG_CLOEXEC).ok()?;
    let net::RecvAncillaryMessage::ScmRights(mut descriptors) = control.drain().next()? else { return None };
    descriptors.next()
}

impl Supervisor {
    /// Call it once the child has started. It answers on a thread of its own until the last process has gone.
    pub fn start(self) -> io::Result<()> {
        let Self { child, check } = self;
        let Some(listener) = receive_descriptor(&child) else {
            check(0, FileCall::Unknown);
            return Ok(());
        };
        std::thread::Builder::new().name("file-checks".into()).spawn(move || answer_calls(&listener, &check)).map(drop)
    }
}

#[allow(unsafe_code)]
fn answer_calls(listener: &OwnedFd, check: &FileCheck) {
    loop {
        let mut waiting = [PollFd::new(listener, PollFlags::IN)];
        match poll(&mut waiting, None) {
            Err(rustix::io::Errno::INTR) => continue,
            Ok(_) if !waiting[0].revents().contains(PollFlags::HUP) => {}
            _ => return,
        }
        // SAFETY: zero is valid for every field, and the kernel demands it.
        let mut request: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the request is of the type that this operation fills in.
        if unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut request) } < 0 {
            // The caller was killed or interrupted meanwhile.
            continue;
        }
        let calls = decode(request.pid, &request.data).unwrap_or_else(|_| vec![FileCall::Unknown]);
        let mut response = libc::seccomp_notif_resp { id: request.id, val: 0, error: 0, flags: 0 };
        if calls.into_iter().all(|call| check(request.pid, call)) {
            response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        } else {
            response.error = -libc::EACCES;
        }
        // SAFETY: the response is of the type that this operation reads. It fails only if the caller has gone.
        unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response) };
    }
}

fn decode(pid: u32, call: &libc::seccomp_data) -> io::Result<Vec<FileCall>> {
    let caller =
        CallingProcess { folder: format!("/proc/{pid}").into(), memory: File::open(format!("/proc/{pid}/mem"))? };
    let arguments = call.args;
    let at = |index: usize| caller.path(arguments[index] as c_int, arguments[index + 1]);
    let plain = |index: usize| caller.path(libc::AT_FDCWD, arguments[index]);
    let set_attributes = |path: PathBuf, flags: u64| {
        vec![FileCall::SetAttributes { path, follows_link: flags as c_int & libc::AT_SYMLINK_NOFOLLOW == 0 }]
    };
    Ok(match c_long::from(call.nr) & !X32 {
        libc::SYS_fchmodat => set_attributes(at(0)?, 0),
        // Without a path, it acts on a file that is already open.
        libc::SYS_utimensat if arguments[1] == 0 => Vec::new(),
        FCHMODAT2 | libc::SYS_utimensat => set_attributes(at(0)?, arguments[3]),
        libc::SYS_fchownat => set_attributes(at(0)?, arguments[4]),
        libc::SYS_openat => open_calls(at(0)?, arguments[2]),
        libc::SYS_openat2 => {
            let (flags, resolve) = (caller.number(arguments[2])?, caller.number(arguments[2].wrapping_add(16))?);
            match resolve & libc::RESOLVE_IN_ROOT {
                0 => open_calls(at(0)?, flags),
                _ => vec![FileCall::Unknown],
            }
        }
        libc::SYS_truncate => vec![FileCall::Write(plain(0)?)],
        libc::SYS_mkdirat | libc::SYS_mknodat => vec![FileCall::Create(at(0)?)],
        libc::SYS_symlinkat => vec![FileCall::Create(at(1)?)],
        libc::SYS_linkat => vec![FileCall::Write(at(0)?), FileCall::Create(at(2)?)],
        libc::SYS_unlinkat => vec![FileCall::Remove(at(0)?)],
        libc::SYS_renameat2 if arguments[4] & u64::from(libc::RENAME_EXCHANGE) != 0 => {
            vec![FileCall::Rename { from: at(0)?, to: at(2)? }, FileCall::Rename { from: at(2)?, to: at(0)? }]
        }
        libc::SYS_renameat2 | RENAMEAT => vec![FileCall::Rename { from: at(0)?, to: at(2)? }],
        #[cfg(target_arch = "x86_64")]
        number => match number {
            libc::SYS_open => open_calls(plain(0)?, arguments[1]),
            libc::SYS_creat => vec![FileCall::Write(plain(0)?)],
            libc::SYS_mkdir | libc::SYS_mknod => vec![FileCall::Create(plain(0)?)],
            libc::SYS_symlink => vec![FileCall::Create(plain(1)?)],
            libc::SYS_link => vec![FileCall::Write(plain(0)?), FileCall::Create(plain(1)?)],
            libc::SYS_chmod | libc::SYS_chown => set_attributes(plain(0)?, 0),
            libc::SYS_unlink => vec![FileCall::Remove(plain(0)?)],
            libc::SYS_rename => vec![FileCall::Rename { from: plain(0)?, to: plain(1)? }],
            _ => vec![FileCall::Unknown],
        },
        #[cfg(not(target_arch = "x86_64"))]
        _ => vec![FileCall::Unknown],
    })
}

fn open_calls(path: PathBuf, flags: u64) -> Vec<FileCall> {
    let flags = flags as c_int;
    if flags & libc::O_PATH != 0 {
        // Such a descriptor gives no access to the content.
        Vec::new()
    } else if flags & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) == libc::O_RDONLY {
        vec![FileCall::Read(path)]
    } else {
        vec![FileCall::Write(path)]
    }
}

struct CallingProcess {
    folder: PathBuf,
    memory: File,
}

impl CallingProcess {
    fn number(&self, address: u64) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.memory.read_exact_at(&mut bytes, address)?;
        Ok(u64::from_ne_bytes(bytes))
    }

    /// The path at `address`, which starts from the descriptor `start` if it is relative.
    fn path(&self, start: c_int, address: u64) -> io::Result<PathBuf> {
        let mut bytes = [0; libc::PATH_MAX as usize];
        let count = self.memory.read_at(&mut bytes, address)?;
        let length = memchr::memchr(0, &bytes[..count]).ok_or(io::ErrorKind::InvalidData)?;
        let path = Path::new(OsStr::from_bytes(&bytes[..length]));
        Ok(match path.strip_prefix("/") {
            Ok(rest) => self.folder.join("root").join(rest),
            Err(_) if start == libc::AT_FDCWD => self.folder.join("cwd").join(path),
            Err(_) => self.folder.join(format!("fd/{start}")).join(path),
        })
    }
}
