//! Finds the commit that a folder has checked out, from Git's own files: gco starts no process.

use std::fs;
use std::path::Path;

/// `None` outside a repository, and before its first commit.
pub fn commit_of(path: &Path) -> Option<String> {
    let line = |file: &Path| Some(fs::read_to_string(file).ok()?.trim().to_owned());
    let path = path.canonicalize().ok()?;
    let mut git = path.ancestors().map(|folder| folder.join(".git")).find(|git| git.exists())?;
    // In a worktree or a submodule it is a file that names the folder.
    if let Some(link) = line(&git) {
        git = git.with_file_name(link.strip_prefix("gitdir: ")?);
    }
    let (head, common) =
        (line(&git.join("HEAD"))?, git.join(line(&git.join("commondir")).unwrap_or_default()));
    let commit = match head.strip_prefix("ref: ") {
        None => head,
        Some(branch) => line(&common.join(branch)).or_else(|| {
            let packed = line(&common.join("packed-refs"))?;
            packed.lines().find_map(|line| Some(line.strip_suffix(branch)?.strip_suffix(' ')?.to_owned()))
        })?,
    };
    (matches!(commit.len(), 40 | 64) && commit.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(commit)
}
