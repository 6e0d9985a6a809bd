//! The process-wide table of compiled functions, which the trap handler and stack walks search by address.
//!
//! Invariant: a reader never waits, allocates or sees a tree being changed. There are two copies of the tree: a writer
//! changes the idle one, sends readers to it, waits for the other to empty and changes that too. Replacing one sorted
//! array would be simpler, but would copy the whole table for each function that is compiled.

use std::cell::{Cell, UnsafeCell};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, Once};

use cranelift_codegen::ir::SourceLoc;
use stillpoint_stackmaps::{CodeMap, CodeOffset, LoadedFunction};

/// By a function's first address: its map, and its index there.
type Tree = BTreeMap<usize, (Arc<CodeMap>, usize)>;

struct Table {
    trees: [UnsafeCell<Tree>; 2],
    readers: [AtomicUsize; 2],
    current: AtomicUsize,
    writer: Mutex<()>,
}

// SAFETY: a tree is changed by one writer at a time, and only while no reader is in it.
unsafe impl Sync for Table {}

static TABLE: Table = Table {
    trees: [const { UnsafeCell::new(BTreeMap::new()) }; 2],
    readers: [const { AtomicUsize::new(0) }; 2],
    current: AtomicUsize::new(0),
    writer: Mutex::new(()),
};

static UNREGISTERED: AtomicUsize = AtomicUsize::new(0);

/// Changes before any address is reused, so what a search found holds for as long as this stays the same.
pub(crate) fn epoch() -> usize {
    UNREGISTERED.load(Acquire)
}

impl Table {
    fn find<R>(&self, address: usize, found: impl FnOnce(&Arc<CodeMap>, usize) -> R) -> Option<R> {
        let side = loop {
            let side = self.current.load(SeqCst);
            self.readers[side].fetch_add(1, SeqCst);
            if self.current.load(SeqCst) == side {
                break side;
            }
            self.readers[side].fetch_sub(1, Release);
        };
        // SAFETY: the side was current after we were counted, so a writer that leaves it will wait for us.
        let tree = unsafe { &*self.trees[side].get() };
        let entry = tree.range(..=address).next_back().map(|(_, entry)| entry);
        let entry = entry.filter(|(map, index)| map.functions()[*index].code.contains(&address));
        let result = entry.map(|(map, index)| found(map, *index));
        self.readers[side].fetch_sub(1, Release);
        result
    }

    fn change(&self, change: impl Fn(&mut Tree)) {
        survive_forks();
        let _writer = self.writer.lock();
        let old = self.current.load(SeqCst);
        // SAFETY: the last writer saw this side empty, and readers enter only the current one.
        change(unsafe { &mut *self.trees[1 - old].get() });
        self.current.store(1 - old, SeqCst);
        while self.readers[old].load(SeqCst) != 0 {
            std::thread::yield_now();
        }
        // SAFETY: this side is no longer current, and its readers have left.
        change(unsafe { &mut *self.trees[old].get() });
    }
}

/// Keeps a child process from inheriting half a change, or readers that will never leave.
pub(crate) fn survive_forks() {
    thread_local!(static WRITER: Cell<Option<MutexGuard<'static, ()>>> = const { Cell::new(None) });
    extern "C" fn before() {
        _ = WRITER.try_with(|writer| writer.set(TABLE.writer.lock().ok()));
    }
    extern "C" fn after() {
        _ = WRITER.try_with(Cell::take);
    }
    extern "C" fn in_child() {
        TABLE.readers.iter().for_each(|readers| readers.store(0, SeqCst));
        after();
    }
    static HOOKED: Once = Once::new();
    HOOKED.call_once(|| crate::os::around_forks(Some(before), Some(after), Some(in_child)));
}

/// Keeps code known to the trap handler and to stack walks.
#[must_use = "dropping a registration unregisters the code"]
pub struct Registration(Arc<CodeMap>);

/// Makes code known to every runtime of the process. Do this before any thread can call it.
///
/// # Safety
/// The tables describe the code at their addresses, which no other registration covers. The registration is not dropped
/// while a thread has a frame of that code, and is dropped before those addresses are reused.
pub unsafe fn register(map: Arc<CodeMap>) -> Registration {
    let entries = map.functions().iter().enumerate();
    TABLE.change(|tree| tree.extend(entries.clone().map(|(index, it)| (it.code.start, (map.clone(), index)))));
    Registration(map)
}

impl Registration {
    /// The tables that were registered.
    pub fn map(&self) -> &Arc<CodeMap> {
        &self.0
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        UNREGISTERED.fetch_add(1, Release);
        TABLE.change(|tree| {
            for function in self.0.functions() {
                tree.remove(&function.code.start);
            }
        });
    }
}

/// The registered function that holds `address`. A signal handler may call this.
///
/// # Safety
/// If there is one, it stays registered for `'a`, as it does while a thread has a frame of it.
pub(crate) unsafe fn function_at<'a>(address: usize) -> Option<&'a LoadedFunction> {
    let function = TABLE.find(address, |map, index| std::ptr::from_ref(&map.functions()[index]))?;
    // SAFETY: the registration keeps the map alive.
    Some(unsafe { &*function })
}

/// An instruction of compiled code. It keeps its function's tables alive, though not the code.
#[derive(Clone)]
pub struct CodeAddress {
    map: Arc<CodeMap>,
    index: usize,
    address: usize,
}

impl CodeAddress {
    /// The instruction at `address`, if that is in registered code.
    pub fn find(address: usize) -> Option<Self> {
        TABLE.find(address, |map, index| Self { map: map.clone(), index, address })
    }

    /// The function that holds it.
    pub fn function(&self) -> &LoadedFunction {
        &self.map.functions()[self.index]
    }

    /// Where it is in that function.
    pub fn offset(&self) -> CodeOffset {
        self.function().offset_of(self.address)
    }

    /// The front end's position for it, or for its neighbour where it has none.
    pub fn source(&self) -> SourceLoc {
        self.function().map.nearest_source(self.offset())
    }
}

impl fmt::Debug for CodeAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}+{:#x}", self.function().name, self.offset().0)
    }
}
