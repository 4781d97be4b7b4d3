//! A stdio MCP server that only passes bytes to and from a task's gateway, for an agent that cannot use HTTP.

use std::{
    io::{self, Write},
    net::TcpStream,
    process::ExitCode,
};

/// The only argument of our own program when it is the bridge.
pub const BRIDGE_ARGUMENT: &str = "--gateway-bridge";
pub(super) const ADDRESS_VARIABLE: &str = "FLIGHTDECK_GATEWAY";
pub(super) const TOKEN_VARIABLE: &str = "FLIGHTDECK_GATEWAY_TOKEN";

pub fn serve_bridge() -> ExitCode {
    if let Err(error) = pass_bytes() {
        eprintln!("flightdeck: the task's gateway cannot be reached: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn pass_bytes() -> io::Result<()> {
    let variable = |name| std::env::var(name).map_err(io::Error::other);
    let mut stream = TcpStream::connect(variable(ADDRESS_VARIABLE)?)?;
    stream.set_nodelay(true)?;
    stream.write_all(variable(TOKEN_VARIABLE)?.as_bytes())?;
    let mut requests = stream.try_clone()?;
    std::thread::spawn(move || {
        _ = io::copy(&mut io::stdin(), &mut requests);
        requests.shutdown(std::net::Shutdown::Write)
    });
    io::copy(&mut stream, &mut io::stdout()).map(drop)
}
