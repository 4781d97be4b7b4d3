//! Fetches from and posts to URLs that an outsider chose, which must not lead into a private network.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use url::{Host, Url};

use crate::outbound;

/// The most that is read of one reply, event or file.
pub const MAX_BODY_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum BlockedUrl {
    #[error("it is not an http or https URL")]
    Scheme,
    #[error("it is at a private address, and `allow_private` is not set")]
    Private,
    #[error("{0}")]
    Unreachable(String),
}

/// Whether anyone on the internet could reach the address too.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 0, 0 | 2, _]
                | [192, 168, ..]
                | [198, 18 | 19, ..]
                | [198, 51, 100, _]
                | [203, 0, 113, _]
        ),
        IpAddr::V6(address) => {
            let inner = |high: u16, low: u16| is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into());
            match address.segments() {
                // NAT64 and 6to4 carry an IPv4 address.
                [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => inner(high, low),
                [0x2001, 0..0x200 | 0xdb8, ..] => false,
                [first, ..] => (0x2000..0x3fff).contains(&first),
            }
        }
    }
}

/// The addresses that the URL leads to now, if all are allowed.
pub async fn checked_addresses(url: &Url, allow_private: bool) -> Result<Vec<SocketAddr>, BlockedUrl> {
    let port = url.port_or_known_default().filter(|_| matches!(url.scheme(), "http" | "https"));
    let found: Vec<SocketAddr> = match url.host().zip(port).ok_or(BlockedUrl::Scheme)? {
        (Host::Ipv4(address), port) => vec![(address, port).into()],
        (Host::Ipv6(address), port) => vec![(address, port).into()],
        (Host::Domain(name), port) => {
            let unknown = |error| BlockedUrl::Unreachable(format!("{name} cannot be looked up: {error}"));
            tokio::net::lookup_host((name, port)).await.map_err(unknown)?.collect()
        }
    };
    if allow_private || found.iter().all(|address| is_public(address.ip())) {
        Ok(found)
    } else {
        Err(BlockedUrl::Private)
    }
}

/// A client held to the addresses that were checked, so that a second look-up cannot lead elsewhere.
pub async fn pinned_client(url: &Url, allow_private: bool) -> Result<reqwest::Client, String> {
    let checked = checked_addresses(url, allow_private).await.map_err(|error| error.to_string())?;
    let pin = |builder: reqwest::ClientBuilder| builder.resolve_to_addrs(url.host_str().unwrap_or_default(), &checked);
    outbound::client_with(url, pin).await
}

/// The body of a reply, unless it is longer than `max`.
pub async fn read_body(response: reqwest::Response, max: usize) -> Result<Vec<u8>, String> {
    let body = outbound::read_body(response, max).await.map_err(|error| outbound::root_cause(&error))?;
    body.ok_or_else(|| format!("it is larger than {max} bytes"))
}

pub async fn download(request: reqwest::RequestBuilder, max: usize) -> Result<Vec<u8>, String> {
    let sent = request.timeout(std::time::Duration::from_secs(120)).send().await;
    match sent.map_err(|error| outbound::root_cause(&error))? {
        response if response.status().is_success() => read_body(response, max).await,
        response => Err(format!("HTTP {}", response.status())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_on_the_open_internet_are_public() {
        let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.1.1 172.31.0.1 192.0.0.9 192.168.0.1 198.18.0.1 \
                       224.0.0.1 255.255.255.255 :: ::1 ::ffff:127.0.0.1 ::7f00:1 64:ff9b::a00:1 2002:a00:1:: 2001::1 \
                       fc00::1 fd12::1 fe80::1 ff02::1";
        let public = "8.8.8.8 100.128.0.1 172.32.0.1 ::ffff:8.8.8.8 64:ff9b::808:808 2606:4700::1";
        for (addresses, expected) in [(private, false), (public, true)] {
            for address in addresses.split(' ') {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[tokio::test]
    async fn no_spelling_of_loopback_passes_the_check() {
        for url in ["localhost", "2130706433", "0x7f.1", "127.1", "[::ffff:7f00:1]", "user@127.0.0.1"] {
            let url = format!("http://{url}/").parse().unwrap();
            assert!(matches!(checked_addresses(&url, false).await, Err(BlockedUrl::Private)), "{url}");
            assert!(checked_addresses(&url, true).await.is_ok());
        }
        assert!(matches!(checked_addresses(&"ftp://127.0.0.1/".parse().unwrap(), true).await, Err(BlockedUrl::Scheme)));
    }
}
