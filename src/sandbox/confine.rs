//! Starts a program that can reach only what it is given: some folders, some variables, perhaps the network.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
};

use tokio::{net::unix::pipe, process::Command};

use super::{
    FileCheck, FolderView, Loopback, ProcessGroup, ProcessOutput, ResourceLimits, SandboxedProcess,
    minimal_environment, passes_through, path_folders, platform, supports_mount_masks,
};
use crate::secrets::Secrets;

/// Home folders are left out: they hold keys, and the start-up files that set our environment.
const SYSTEM_FOLDERS: &str = "/bin /sbin /usr /lib /lib32 /lib64 /opt /nix /snap /etc /etc/resolv.conf /proc /sys";
/// If a program's home folder has this file, ripgrep is told to read it.
pub const RIPGREP_SETTINGS: &str = ".config/ripgrep";

#[derive(Debug, Clone, Default, PartialEq)]
pub enum NetworkAccess {
    /// It has at most a loopback interface of its own.
    #[default]
    None,
    /// It may listen on, and connect to, these TCP ports.
    Ports(Vec<u16>),
    Any,
}

/// What a program may reach, beside the system's own folders and a private temporary one. Paths are canonical.
#[derive(Debug, Clone, Default)]
pub struct SandboxPolicy {
    /// Its working folder, which must be within `writable` or `readable`.
    pub folder: PathBuf,
    /// A folder that it sees at another path. The paths here name its files by where they really are.
    pub view: Option<FolderView>,
    pub writable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    /// Folders in which it may see the names, but not the content.
    pub listable: Vec<PathBuf>,
    /// Paths that it must not change. Within a writable folder, this needs [`supports_mount_masks`].
    pub read_only: Vec<PathBuf>,
    /// Paths that it must not read. Within a readable folder, this needs [`supports_mount_masks`].
    pub hidden: Vec<PathBuf>,
    /// Folders that it must not rename, because that would put something else at a guarded path.
    pub pinned: Vec<PathBuf>,
    /// Files that it sees, read-only, with other content. They are left alone without [`supports_mount_masks`].
    pub replaced_files: Vec<(PathBuf, Vec<u8>)>,
    /// The files that its home folder starts with, by their paths in it.
    pub home_files: Vec<(PathBuf, Vec<u8>)>,
    /// Variables that name one of those files, by its path in the home folder.
    pub home_variables: Vec<(String, PathBuf)>,
    /// The links that it starts with, by their paths in it. A link grants no access to what it leads to.
    pub home_links: Vec<(PathBuf, PathBuf)>,
    pub network: NetworkAccess,
    /// With [`NetworkAccess::None`], the loopback that it shares with other programs.
    pub loopback: Option<Arc<Loopback>>,
    /// It may read the user's compilers and their downloaded packages.
    pub uses_toolchains: bool,
    /// It cannot read Git's history, so those tools are told not to try.
    pub hides_history: bool,
    /// Where those tools keep what should outlast this program.
    pub package_cache: Option<PathBuf>,
    pub limits: Option<ResourceLimits>,
    pub variables: Vec<(String, String)>,
    /// Where it cannot be confined, run it with whatever protection there is instead of refusing.
    pub allow_unconfined: bool,
}

/// Whether a program with nothing writable can have no effect: not on a file's mode or time, nor on another process.
pub fn can_enforce_read_only() -> bool {
    can_confine() && platform::confines_signals() && supports_mount_masks()
}

/// Whether a program can be kept to some folders, and off the network.
pub fn can_confine() -> bool {
    platform::check(&NetworkAccess::None).is_ok()
}

/// Whether it can, but with no mounts to make exceptions within those folders.
pub fn confines_without_namespaces() -> bool {
    can_confine() && !supports_mount_masks()
}

/// Where the links to well-known compilers in a folder on `PATH` lead, as with `~/bin/go`.
fn linked_toolchains(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let names = ["go", "java", "mvn", "gradle", "node", "python3"];
    names.into_iter().filter_map(move |name| Some(folder.join(folder.join(name).read_link().ok()?)))
}

fn is_toolchain(folder: &Path) -> bool {
    folder.join("pkg/tool").is_dir() || ["lib/modules", "bin/m2.conf"].iter().any(|file| folder.join(file).is_file())
}

impl SandboxPolicy {
    /// The path by which the program knows its working folder, which in a view is another folder's.
    pub fn shown_folder(&self) -> &Path {
        self.view.as_ref().map_or(&self.folder, |view| &view.shown_at)
    }

    /// Why [`Self::spawn`] would refuse.
    pub fn check(&self) -> Result<(), String> {
        if self.allow_unconfined {
            return Ok(());
        }
        platform::check(&self.network)?;
        let reach = self.all_readable();
        let within = |path: &&PathBuf, folders: &[PathBuf]| folders.iter().any(|folder| path.starts_with(folder));
        let hidden = self.hidden.iter().filter(|path| within(path, &reach));
        match hidden.chain(&self.read_only).find(|path| within(path, &self.writable) || self.hidden.contains(path)) {
            Some(path) if !supports_mount_masks() => {
                Err(format!("guarding {} needs user namespaces, which are off", path.display()))
            }
            _ => Ok(()),
        }
    }

    /// Starts `command` with no input. It blocks briefly, and needs a runtime to be entered.
    pub fn spawn(&self, command: Command, output_limit: usize, secrets: &Secrets) -> io::Result<SandboxedProcess> {
        self.spawn_checked(command, output_limit, secrets, None)
    }

    /// Like [`Self::spawn`], and asks `check` before each use of a file.
    pub fn spawn_checked(
        &self,
        command: Command,
        output_limit: usize,
        secrets: &Secrets,
        check: Option<FileCheck>,
    ) -> io::Result<SandboxedProcess> {
        self.start(command, output_limit, secrets, check, None)
    }

    /// Like [`Self::spawn`], and returns pipes to its input and from its output. The process keeps only its errors.
    pub fn spawn_piped(
        &self,
        command: Command,
        error_limit: usize,
        secrets: &Secrets,
    ) -> io::Result<(SandboxedProcess, io::PipeWriter, io::PipeReader)> {
        let ((stdin, input), (output, stdout)) = (io::pipe()?, io::pipe()?);
        Ok((self.start(command, error_limit, secrets, None, Some((stdin, stdout)))?, input, output))
    }

    fn start(
        &self,
        mut command: Command,
        output_limit: usize,
        secrets: &Secrets,
        check: Option<FileCheck>,
        pipes: Option<(io::PipeReader, io::PipeWriter)>,
    ) -> io::Result<SandboxedProcess> {
        self.check().map_err(io::Error::other)?;
        let scratch = super::scratch_folder()?;
        let temporary = scratch.path().canonicalize()?.join("tmp");
        fs::create_dir(&temporary)?;
        let mut policy = self.clone();
        if self.uses_toolchains {
            policy.add_toolchains(&temporary);
        }
        policy.readable = policy.all_readable();
        policy.writable.push(temporary.clone());
        for (name, content) in &self.home_files {
            let path = temporary.join(name);
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(path, content)?;
        }
        for (name, target) in &self.home_links {
            let path = temporary.join(name);
            fs::create_dir_all(path.with_file_name(""))?;
            std::os::unix::fs::symlink(target, path)?;
        }

        let (reader, writer) = io::pipe()?;
        command.env_clear().envs(policy.environment(&temporary, secrets)).current_dir(&self.folder);
        match pipes {
            Some((stdin, stdout)) => command.stdin(stdin).stdout(stdout).stderr(writer),
            None => command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer),
        };
        let supervisor = platform::confine(&mut command, &policy, &temporary, check)?;
        let pipe = pipe::Receiver::from_owned_fd(reader.into())?;
        let group = ProcessGroup::spawn(&mut command)?;
        if let Some(supervisor) = supervisor {
            supervisor.start()?;
        }
        Ok(SandboxedProcess {
            group,
            pipe,
            output: ProcessOutput::new(output_limit, secrets),
            scratch,
            limits: self.limits,
        })
    }

    /// Also the programs on `PATH`, with the libraries beside them, and the certificates that the environment names.
    fn all_readable(&self) -> Vec<PathBuf> {
        // A link that an earlier command left in the working folder must not open what it leads to.
        let is_outside = |path: &PathBuf| path.is_absolute() && !passes_through(path, self.shown_folder());
        let mut folders: Vec<_> = path_folders().into_iter().filter(is_outside).collect();
        let linked: Vec<_> = folders.iter().flat_map(|folder| linked_toolchains(folder)).filter(is_outside).collect();
        folders.extend(linked.iter().filter_map(|program| Some(program.canonicalize().ok()?.parent()?.to_owned())));
        let programs = folders.into_iter().flat_map(|folder| {
            // A version manager, such as pyenv, keeps the real programs beside its shims.
            let manager = folder.parent().filter(|parent| Some(*parent) != std::env::home_dir().as_deref());
            match manager {
                Some(manager) if folder.ends_with("shims") => vec![manager.to_owned()],
                // Go, a JDK and Maven need the rest of their installation.
                Some(manager) if is_toolchain(manager) => vec![manager.to_owned()],
                // The Python of a virtual environment does not start without its settings.
                _ if folder.ends_with("bin") => {
                    vec![folder.with_file_name("lib"), folder.with_file_name("pyvenv.cfg"), folder]
                }
                _ => Vec::new(),
            }
        });
        let certificates = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"];
        let certificates = certificates.into_iter().filter_map(std::env::var_os).map(PathBuf::from).filter(is_outside);
        let given = self.readable.iter().chain(&self.writable).cloned();
        let all = SYSTEM_FOLDERS.split(' ').map(PathBuf::from).chain(programs).chain(certificates).chain(given);
        // The way to an overlay is through a link in `/proc`, which would resolve to the real workspace.
        let is_in_view = |path: &PathBuf| self.view.as_ref().is_some_and(|view| path.starts_with(&view.files));
        all.filter_map(|path| if is_in_view(&path) { Some(path) } else { path.canonicalize().ok() }).collect()
    }

    fn environment(&self, temporary: &Path, secrets: &Secrets) -> Vec<(OsString, OsString)> {
        let mut variables = minimal_environment(secrets);
        variables.retain(|(name, value)| {
            let is_of_the_desktop =
                ["XDG_", "DISPLAY", "XAUTH"].iter().any(|part| name.to_string_lossy().contains(part));
            !is_of_the_desktop && (self.network == NetworkAccess::Any || !value.to_string_lossy().contains("://"))
        });
        variables.extend(["HOME", "TMPDIR"].map(|name| (name.into(), temporary.into())));
        if self.home_files.iter().any(|(name, _)| name == Path::new(RIPGREP_SETTINGS)) {
            variables.push(("RIPGREP_CONFIG_PATH".into(), temporary.join(RIPGREP_SETTINGS).into()));
        }
        variables.extend(self.home_variables.iter().map(|(name, file)| (name.into(), temporary.join(file).into())));
        variables.push(("TERM".into(), "dumb".into()));
        variables.extend(self.variables.iter().map(|(name, value)| (name.into(), value.into())));
        variables
    }
}
