//! The system-call filters: sockets, and ways out of the process group.

use std::collections::BTreeMap;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::system::NetworkAccess;

/// On x86-64 each call has a second number, with this bit set.
pub const X32: i64 = 0x4000_0000;

/// With `unix_sockets`, Landlock already keeps those within the writable folders.
pub fn filters(network: &NetworkAccess, unix_sockets: bool) -> Result<[BpfProgram; 2], BackendError> {
    let argument = |index, test, value: i32| SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value as u64);
    let is_not = |index, values: &[i32]| {
        values.iter().map(|value| argument(index, SeccompCmpOp::Ne, *value)).collect::<Result<Vec<_>, _>>()
    };
    let mut families = Vec::from_iter(unix_sockets.then_some(libc::AF_UNIX));
    if *network != NetworkAccess::None {
        families.extend([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
    }
    // A call with no rules is refused outright.
    let mut sockets = Vec::from_iter(SeccompRule::new(is_not(0, &families)?).ok());
    // A ring opens sockets without the calls that are filtered here; a key ring may hold the operator's credentials.
    let always = [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];
    let mut refused = Vec::from(always.map(|call| (call, Vec::new())));
    if matches!(network, NetworkAccess::Ports(_)) {
        // Landlock's ports bind plain TCP only, and not a connection made by sending (TCP Fast Open).
        let (close, nonblocking) = (libc::SOCK_CLOEXEC, libc::SOCK_NONBLOCK);
        let streams = [0, close, nonblocking, close | nonblocking].map(|flags| libc::SOCK_STREAM | flags);
        for family in [libc::AF_INET, libc::AF_INET6] {
            for mut other in [is_not(1, &streams)?, is_not(2, &[0, libc::IPPROTO_TCP])?] {
                other.push(argument(0, SeccompCmpOp::Eq, family)?);
                sockets.push(SeccompRule::new(other)?);
            }
        }
        for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
            let fast_open = argument(flags, SeccompCmpOp::MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN)?;
            refused.push((call, vec![SeccompRule::new(vec![fast_open])?]));
        }
    }
    refused.push((libc::SYS_socket, sockets));
    // These report success and do nothing, so a daemon runs on, and still ends with the group.
    let mut ignored = vec![(libc::SYS_setsid, Vec::new()), (libc::SYS_setpgid, Vec::new())];
    // So must a signal to "my group": `timeout` sends one, believing that it leads a group of its own.
    ignored.push((libc::SYS_kill, vec![SeccompRule::new(vec![argument(0, SeccompCmpOp::Eq, 0)?])?]));
    Ok([compile(refused, libc::EACCES)?, compile(ignored, 0)?])
}

fn compile(calls: Vec<(i64, Vec<SeccompRule>)>, errno: i32) -> Result<BpfProgram, BackendError> {
    let both = calls.into_iter().flat_map(|(call, rules)| [(call | X32, rules.clone()), (call, rules)]);
    let (answer, architecture) = (SeccompAction::Errno(errno as u32), std::env::consts::ARCH.try_into()?);
    SeccompFilter::new(BTreeMap::from_iter(both), SeccompAction::Allow, answer, architecture)?.try_into()
}

#[cfg(test)]
mod tests {
    use std::{
        net::{TcpListener, UdpSocket},
        os::unix::net::UnixDatagram,
    };

    use super::*;

    /// Whether TCP, UDP and Unix sockets can be made. A filter binds only the thread that applies it.
    fn sockets_under(network: NetworkAccess, unix_sockets: bool) -> [bool; 3] {
        let thread = std::thread::spawn(move || {
            filters(&network, unix_sockets).unwrap().iter().for_each(|it| seccompiler::apply_filter(it).unwrap());
            let any = "127.0.0.1:0";
            [TcpListener::bind(any).is_ok(), UdpSocket::bind(any).is_ok(), UnixDatagram::unbound().is_ok()]
        });
        thread.join().unwrap()
    }

    #[test]
    fn only_the_granted_kinds_of_socket_can_be_made() {
        assert_eq!(sockets_under(NetworkAccess::None, false), [false, false, false]);
        assert_eq!(sockets_under(NetworkAccess::None, true), [false, false, true]);
        assert_eq!(sockets_under(NetworkAccess::Ports(vec![8000]), false), [true, false, false]);
        assert_eq!(sockets_under(NetworkAccess::Any, false), [true, true, false]);
    }
}
