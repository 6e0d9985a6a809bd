//! Source files, places in them, and the way to find imported ones.
//!
//! Invariant: stored text has no byte-order mark, and its lines end in LF where they ended in CRLF or CR, so no later
//! stage needs to know of those. That changes no line or column.

use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use index_vec::{IndexVec, define_index_type};

/// The largest source file, in bytes. It bounds the memory that checking takes, and keeps offsets within 32 bits.
pub const MAX_FILE_BYTES: usize = 64 << 20;

define_index_type! {
    /// A file of one checked program. Unlike a `mir::FileId`, it means nothing in another version.
    pub struct SourceId = u32;
}

/// A range of bytes in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub file: SourceId,
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { end: last.end.max(self.start), ..self }
    }

    /// The empty span just after this one.
    pub fn after(self) -> Span {
        Span { start: self.end, ..self }
    }

    /// The last byte, such as a block's closing brace.
    pub fn last_byte(self) -> Span {
        Span { start: self.end.saturating_sub(1).max(self.start), ..self }
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Who wrote a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SourceKind {
    Prelude,
    /// The declarations of an embedding program.
    Host,
    Script,
}

/// A file that has been loaded.
#[derive(Debug)]
pub struct Source {
    pub file: SourceFile,
    pub kind: SourceKind,
    /// What qualifies the file's items, as in `shapes::area`. Empty for the root, the host and the prelude proper.
    pub module: Arc<str>,
}

/// A file's name and text. Cheap to clone.
#[derive(Clone, Debug)]
pub struct SourceFile {
    /// The path as the user wrote it.
    pub name: Arc<str>,
    pub(crate) text: Arc<str>,
    lines: Arc<OnceLock<LineIndex>>,
}

/// Gives columns by binary search. Counting characters instead would be quadratic in a file of one huge line.
#[derive(Debug)]
struct LineIndex {
    starts: Vec<u32>,
    /// The offsets of the bytes that do not start a character.
    continuations: Vec<u32>,
}

impl LineIndex {
    fn new(text: &str) -> Self {
        let ends = memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at as u32 + 1);
        let scanned = if text.is_ascii() { 0 } else { text.len() };
        Self {
            starts: std::iter::once(0).chain(ends).collect(),
            continuations: (0..scanned).filter(|&at| !text.is_char_boundary(at)).map(|at| at as u32).collect(),
        }
    }
}

/// All the files of a program. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Sources(IndexVec<SourceId, Arc<Source>>);

impl Sources {
    pub(crate) fn add(&mut self, file: SourceFile, kind: SourceKind, module: &str) -> SourceId {
        self.0.push(Arc::new(Source { file, kind, module: module.into() }))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (SourceId, &Source)> {
        self.0.iter_enumerated().map(|(id, source)| (id, &**source))
    }

    /// The text that `span` covers.
    pub fn text(&self, span: Span) -> &str {
        &self[span.file].file.text[span.range()]
    }

    /// Where `span` starts. Both count from 1, and columns are characters.
    pub fn line_column(&self, span: Span) -> (u32, u32) {
        let index = self[span.file].file.line_index();
        let line = index.starts.partition_point(|&start| start <= span.start);
        let characters_before = |offset: u32| offset - index.continuations.partition_point(|&at| at < offset) as u32;
        (line as u32, characters_before(span.start) - characters_before(index.starts[line - 1]) + 1)
    }
}

impl std::ops::Index<SourceId> for Sources {
    type Output = Source;

    fn index(&self, id: SourceId) -> &Source {
        &self.0[id]
    }
}

/// Why a file cannot be a source file. The message names the file.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read `{name}`: {cause}")]
    Io { name: String, cause: io::Error },
    #[error("`{name}` is larger than {} MiB, the limit for a source file", MAX_FILE_BYTES >> 20)]
    TooLarge { name: String },
    #[error("`{name}` is not UTF-8: it starts with a UTF-16 byte-order mark; save it as UTF-8")]
    Utf16 { name: String },
    #[error("`{name}` is not UTF-8: invalid byte 0x{byte:02x} on line {line}; save it as UTF-8")]
    NotUtf8 { name: String, line: usize, byte: u8 },
}

impl SourceFile {
    pub fn new(name: impl Into<Arc<str>>, text: impl Into<Arc<str>>) -> Self {
        let mut text: Arc<str> = text.into();
        let unmarked = text.strip_prefix('\u{feff}').unwrap_or(&text);
        if unmarked.len() != text.len() || memchr::memchr(b'\r', unmarked.as_bytes()).is_some() {
            text = unmarked.replace("\r\n", "\n").replace('\r', "\n").into();
        }
        Self { name: name.into(), text, lines: Arc::default() }
    }

    /// Without a byte-order mark, and with each line ended by LF.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The line with this number, which counts from 1.
    pub fn line(&self, number: u32) -> Option<&str> {
        let start = *self.line_index().starts.get((number as usize).checked_sub(1)?)?;
        self.text[start as usize..].lines().next()
    }

    fn line_index(&self) -> &LineIndex {
        self.lines.get_or_init(|| LineIndex::new(&self.text))
    }

    /// Reads the file at `path`.
    pub fn open(path: &Path) -> Result<Self, ReadError> {
        let name = path.to_string_lossy();
        let file = std::fs::File::open(path).map_err(|cause| ReadError::Io { name: name.to_string(), cause })?;
        Self::read(&name, file)
    }

    /// Reads a stream such as standard input. An endless one is refused once it passes [`MAX_FILE_BYTES`].
    pub fn read(name: &str, reader: impl Read) -> Result<Self, ReadError> {
        let name = name.to_owned();
        let mut bytes = Vec::new();
        if let Err(cause) = reader.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes) {
            return Err(ReadError::Io { name, cause });
        }
        if bytes.len() > MAX_FILE_BYTES {
            return Err(ReadError::TooLarge { name });
        }
        match str::from_utf8(&bytes) {
            Ok(text) => Ok(Self::new(name, text)),
            Err(_) if matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) => Err(ReadError::Utf16 { name }),
            Err(error) => {
                let line = 1 + memchr::memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count();
                Err(ReadError::NotUtf8 { name, line, byte: bytes[error.valid_up_to()] })
            }
        }
    }
}

/// Finds the files that `import` names.
pub trait Loader {
    /// The file for `import module;` in the file named `importer`, or why there is none. Each module is asked for once.
    fn load(&mut self, importer: &str, module: &str) -> Result<SourceFile, String>;
}

/// Loads `NAME.still` from the importing file's folder.
#[derive(Clone, Copy, Debug, Default)]
pub struct FileLoader;

impl Loader for FileLoader {
    fn load(&mut self, importer: &str, module: &str) -> Result<SourceFile, String> {
        SourceFile::open(&Path::new(importer).with_file_name(format!("{module}.still"))).map_err(|e| e.to_string())
    }
}

/// Refuses every import.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoImports;

impl Loader for NoImports {
    fn load(&mut self, _importer: &str, _module: &str) -> Result<SourceFile, String> {
        Err("this host does not allow imports".into())
    }
}
