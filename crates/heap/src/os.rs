//! Every call to the operating system: anonymous memory, and the limits on it.
//!
//! Invariant: a refusal is a `None` or a `false`, and a success leaves some address space over, because `malloc`
//! failing later would abort the process.

use std::path::Path;
use std::sync::OnceLock;
use std::{fs, ptr};

use crate::space::Span;

/// What a transparent huge page usually holds. Only speed depends on this being right.
pub(crate) const HUGE_PAGE: usize = 2 << 20;
/// Address space that must remain after any mapping of ours. It also pays for aligning that mapping.
const HEADROOM: usize = 16 << 20;

pub(crate) fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Maps `bytes` of zeros, a multiple of the page size, aligned for huge pages.
pub(crate) fn map(bytes: usize) -> Option<Span> {
    let padded = bytes.checked_add(HEADROOM)?;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new anonymous mapping overlaps nothing.
    let address = unsafe { libc::mmap(ptr::null_mut(), padded, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
    if address == libc::MAP_FAILED {
        return None;
    }
    let whole = Span::at(address as usize, padded);
    let kept = Span::at(whole.start.next_multiple_of(HUGE_PAGE), bytes);
    // SAFETY: both ends belong to the mapping just made.
    unsafe {
        unmap(Span { start: whole.start, end: kept.start });
        unmap(Span { start: kept.end, end: whole.end });
    }
    Some(kept)
}

/// Whether the address space has [`HEADROOM`] left.
pub(crate) fn has_headroom() -> bool {
    map(0).is_some()
}

/// # Safety
/// The pages came from [`map`], and nothing will use them again.
pub(crate) unsafe fn unmap(pages: Span) {
    if !pages.is_empty() {
        // SAFETY: the caller's contract.
        unsafe { libc::munmap(pages.start as *mut _, pages.len()) };
    }
}

/// Gives the memory back and keeps the addresses. Returns whether they now read as zeros: locked pages do not.
///
/// # Safety
/// The pages came from [`map`], and nothing needs their contents.
pub(crate) unsafe fn discard(pages: Span) -> bool {
    // SAFETY: the caller's contract.
    unsafe { libc::madvise(pages.start as *mut _, pages.len(), libc::MADV_DONTNEED) == 0 }
}

/// Gets memory for the pages, and changes no contents. A kernel that cannot leaves that to the first touch.
pub(crate) fn populate(pages: Span) {
    // SAFETY: this advice changes no contents.
    unsafe { libc::madvise(pages.start as *mut _, pages.len(), libc::MADV_POPULATE_WRITE) };
}

/// Asks for huge pages, or for none. A kernel without them refuses, which changes nothing.
pub(crate) fn advise_huge_pages(pages: Span, huge: bool) {
    let advice = if huge { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
    // SAFETY: this advice changes no contents.
    unsafe { libc::madvise(pages.start as *mut _, pages.len(), advice) };
}

/// A range of memory that is unmapped on drop. It starts on small pages, whose first touch is cheap.
#[derive(Debug)]
pub(crate) struct Mapping {
    span: Span,
    huge: bool,
}

impl Mapping {
    pub fn new(bytes: usize) -> Option<Self> {
        let span = map(bytes.next_multiple_of(page_size()))?;
        advise_huge_pages(span, false);
        Some(Self { span, huge: false })
    }

    #[inline]
    pub fn span(&self) -> Span {
        self.span
    }

    pub fn is_huge(&self) -> bool {
        self.huge
    }

    pub fn use_huge_pages(&mut self) {
        if !std::mem::replace(&mut self.huge, true) {
            advise_huge_pages(self.span, true);
        }
    }

    /// Changes the size, keeping the contents that fit. Growing may move the mapping; shrinking never does.
    pub fn resize(&mut self, bytes: usize) -> bool {
        let bytes = bytes.next_multiple_of(page_size());
        if bytes > self.span.len() {
            // A multiple of the huge page lets the kernel pick an aligned address and move huge pages whole.
            let padded = bytes.next_multiple_of(HUGE_PAGE) + HEADROOM;
            // SAFETY: the span is this mapping, and `&mut self` tells its users that addresses may change.
            let address =
                unsafe { libc::mremap(self.span.start as *mut _, self.span.len(), padded, libc::MREMAP_MAYMOVE) };
            if address == libc::MAP_FAILED {
                return false;
            }
            self.span = Span::at(address as usize, padded);
        }
        let end = self.span.start + bytes;
        // SAFETY: the tail belongs to this mapping, and the caller has given it up.
        unsafe { unmap(Span { start: end, end: self.span.end }) };
        self.span.end = end;
        true
    }

    /// Gives back the memory of `unused`, from its first page boundary to the end of its last page.
    ///
    /// # Safety
    /// Nothing needs the contents of those pages.
    pub unsafe fn release(&self, unused: Span) -> bool {
        let page = if self.huge { HUGE_PAGE } else { page_size() };
        let boundary = |address: usize| self.span.start + (address - self.span.start).next_multiple_of(page);
        let pages = Span { start: boundary(unused.start), end: boundary(unused.end).min(self.span.end) };
        // SAFETY: the caller's contract.
        pages.start < pages.end && unsafe { discard(pages) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the span is this mapping, whose owner is going away.
        unsafe { unmap(self.span) }
    }
}

/// Whether `ulimit -v` or `ulimit -d` makes addresses worth saving.
pub(crate) fn address_space_is_limited() -> bool {
    [libc::RLIMIT_AS, libc::RLIMIT_DATA].into_iter().any(|resource| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: `limit` is valid for writes.
        unsafe { libc::getrlimit(resource, &mut limit) };
        limit.rlim_cur != libc::RLIM_INFINITY
    })
}

/// Half of the machine's memory, or three quarters of the container's if that is less.
pub(crate) fn default_max_bytes() -> usize {
    static BYTES: OnceLock<usize> = OnceLock::new();
    *BYTES.get_or_init(|| {
        // SAFETY: `sysconf` has no preconditions.
        let physical = (unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) } as usize).saturating_mul(page_size());
        let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let container = cgroup_limit(&membership, Path::new("/sys/fs/cgroup")).unwrap_or(usize::MAX);
        (physical / 2).min(container / 4 * 3)
    })
}

/// The tightest memory limit on the process's control groups and their ancestors, in either version's files.
fn cgroup_limit(membership: &str, mount: &Path) -> Option<usize> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (hierarchy, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(hierarchy.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    membership.lines().filter_map(limit_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(membership: &str, files: &[(&str, &str)]) -> Option<usize> {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mount.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        cgroup_limit(membership, mount.path())
    }

    #[test]
    fn the_tightest_ancestor_sets_the_limit() {
        let files = [("a/b/memory.max", "max\n"), ("a/memory.max", "1000\n"), ("memory.max", "2000\n")];
        assert_eq!(limit("0::/a/b\n", &files), Some(1000));
    }

    #[test]
    fn a_container_sees_its_own_group_at_the_mount() {
        let files = [("memory/memory.limit_in_bytes", "4096\n")];
        assert_eq!(limit("5:cpu:/\n4:memory:/docker/1234\n0::/\n", &files), Some(4096));
    }

    #[test]
    fn no_limit_is_none() {
        assert_eq!(limit("0::/a\nnonsense\n", &[("a/memory.max", "max\n")]), None);
    }
}
