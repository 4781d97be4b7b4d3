//! What reaches a running engine from outside its process.

pub mod a2a;
pub mod control;
mod gateway;
mod hooks;
pub mod http;
pub mod links;

/// The file is its owner's alone, and is whole before it has its name.
fn write_private(path: &std::path::Path, content: &[u8]) -> std::io::Result<std::fs::File> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    std::io::Write::write_all(&mut draft, content)?;
    Ok(draft.persist(path)?)
}

/// 244 random bits.
fn new_token() -> String {
    [(); 2].map(|()| uuid::Uuid::new_v4().simple().to_string()).concat()
}
