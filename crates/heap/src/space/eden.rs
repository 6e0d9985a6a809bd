//! The range from which threads cut their buffers until the next collection.
//!
//! Invariant: objects and fillers lie end to end in what has been cut, but for the rest of each thread's buffer.

use super::Span;
use crate::Mutator;

#[derive(Debug)]
pub(crate) struct Eden {
    span: Span,
    top: usize,
    /// Large objects count against eden, so that one budget decides when to collect.
    charged: usize,
}

impl Eden {
    pub fn new(span: Span) -> Self {
        Self { span, top: span.start, charged: 0 }
    }

    pub fn size(&self) -> usize {
        self.span.len()
    }

    pub fn used(&self) -> Span {
        Span { start: self.span.start, end: self.top }
    }

    fn free_bytes(&self) -> usize {
        self.span.end - self.top - self.charged
    }

    /// Cuts off `preferred` bytes if there are so many, and in any case `least`.
    pub fn take(&mut self, least: usize, preferred: usize) -> Option<Span> {
        let bytes = preferred.min(self.free_bytes()).max(least);
        (bytes <= self.free_bytes()).then(|| {
            self.top += bytes;
            Span::at(self.top - bytes, bytes)
        })
    }

    /// Empties a thread's buffer, and reuses the rest of it if nothing has been cut since.
    pub fn take_back(&mut self, mutator: &mut Mutator) {
        if mutator.limit == self.top {
            self.top = mutator.top;
            mutator.limit = mutator.top;
        }
        mutator.set_buffer(Span::default());
    }

    /// Counts a large object against the budget, if it fits.
    pub fn charge(&mut self, bytes: usize) -> bool {
        let fits = bytes <= self.free_bytes();
        self.charged += if fits { bytes } else { 0 };
        fits
    }
}
