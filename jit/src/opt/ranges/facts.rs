//! What is known of integers at one place: an interval for each, and inequalities between pairs.
//!
//! An inequality is between mathematical integers, so one is noted for a sum only where that cannot wrap.

use index_vec::{IndexVec, index_vec};
use smallvec::SmallVec;
use stillpoint_lang::mir::{Binary, Compare, Const, LayoutId, Op, Value};

use super::interval::Interval;

/// How many inequalities one proof may look at.
const PROOF_STEPS: usize = 40;

enum Change {
    Narrowed(Value, Interval),
    Bounded(Value),
}

pub struct Facts {
    intervals: IndexVec<Value, Interval>,
    /// For each `a`, the pairs `(b, c)` with `a <= b + c`.
    bounds: IndexVec<Value, SmallVec<[(Value, i64); 2]>>,
    log: Vec<Change>,
}

impl Facts {
    pub fn new(values: usize) -> Self {
        Self {
            intervals: index_vec![Interval::FULL; values],
            bounds: index_vec![SmallVec::new(); values],
            log: Vec::new(),
        }
    }

    pub fn interval(&self, value: Value) -> Interval {
        self.intervals[value]
    }

    pub fn mark(&self) -> usize {
        self.log.len()
    }

    /// Forgets what was learnt since `mark`.
    pub fn rewind(&mut self, mark: usize) {
        for change in self.log.drain(mark..).rev() {
            match change {
                Change::Narrowed(value, old) => self.intervals[value] = old,
                Change::Bounded(value) => drop(self.bounds[value].pop()),
            }
        }
    }

    pub fn narrow(&mut self, value: Value, interval: Interval) {
        let old = self.intervals[value];
        if old.intersection(interval) != old {
            self.intervals[value] = old.intersection(interval);
            self.log.push(Change::Narrowed(value, old));
        }
    }

    /// Notes that `a <= b + slack`.
    pub fn assume_at_most(&mut self, a: Value, b: Value, slack: i64) {
        self.narrow(a, Interval::new(i64::MIN, self.intervals[b].high.saturating_add(slack)));
        self.narrow(b, Interval::new(self.intervals[a].low.saturating_sub(slack), i64::MAX));
        if self.intervals[a].exact().is_none() && self.intervals[b].exact().is_none() {
            self.bounds[a].push((b, slack));
            self.log.push(Change::Bounded(a));
        }
    }

    /// Whether `a <= b + slack` follows. The newest facts are tried first.
    pub fn is_at_most(&self, a: Value, b: Value, slack: i64) -> bool {
        let mut work = SmallVec::<[(Value, i128); 16]>::from_slice(&[(a, slack.into())]);
        let mut next = 0;
        while let Some(&(value, slack)) = work.get(next) {
            next += 1;
            if value == b && slack >= 0
                || i128::from(self.intervals[value].high) <= i128::from(self.intervals[b].low) + slack
            {
                return true;
            }
            for &(bound, used) in self.bounds[value].iter().rev().take(PROOF_STEPS) {
                let left = slack - i128::from(used);
                if work.len() < PROOF_STEPS && !work.iter().any(|&(seen, had)| seen == bound && had >= left) {
                    work.push((bound, left));
                }
            }
        }
        false
    }

    pub fn assume(&mut self, op: Compare, a: Value, b: Value) {
        match op {
            Compare::Lt => self.assume_at_most(a, b, -1),
            Compare::Le => self.assume_at_most(a, b, 0),
            Compare::Eq => {
                self.assume_at_most(a, b, 0);
                self.assume_at_most(b, a, 0);
            }
            Compare::Ne if self.is_at_most(a, b, 0) => self.assume_at_most(a, b, -1),
            Compare::Ne if self.is_at_most(b, a, 0) => self.assume_at_most(b, a, -1),
            Compare::Below if self.intervals[b].low >= 0 => {
                self.narrow(a, Interval::new(0, i64::MAX));
                self.assume_at_most(a, b, -1);
            }
            Compare::Ne | Compare::Below => {}
        }
    }

    /// The outcome of a comparison, if it follows.
    pub fn decide(&self, op: Compare, a: Value, b: Value) -> Option<bool> {
        let either = |yes: bool, no: bool| (yes || no).then_some(yes);
        match op {
            Compare::Lt => either(self.is_at_most(a, b, -1), self.is_at_most(b, a, 0)),
            Compare::Le => self.decide(Compare::Lt, b, a).map(|less| !less),
            Compare::Eq => either(
                self.is_at_most(a, b, 0) && self.is_at_most(b, a, 0),
                self.is_at_most(a, b, -1) || self.is_at_most(b, a, -1),
            ),
            Compare::Ne => self.decide(Compare::Eq, a, b).map(|equal| !equal),
            Compare::Below if self.intervals[a].low >= 0 && self.intervals[b].low >= 0 => {
                self.decide(Compare::Lt, a, b)
            }
            Compare::Below => None,
        }
    }

    /// Notes what follows from `result = a op b`.
    fn define_binary(&mut self, result: Value, op: Binary, a: Value, b: Value) {
        let (x, y) = (self.intervals[a], self.intervals[b]);
        let Some(interval) = x.binary(op, y) else { return };
        self.narrow(result, interval);
        match op {
            Binary::Add => {
                self.assume_offset(result, a, y);
                self.assume_offset(result, b, x);
            }
            Binary::Sub => {
                if let Some(negated) = Interval::new(0, 0).binary(Binary::Sub, y) {
                    self.assume_offset(result, a, negated);
                }
                if let Some(least) = [1, 0].into_iter().find(|&least| self.is_at_most(b, a, -least)) {
                    self.narrow(result, Interval::new(least, i64::MAX));
                }
            }
            Binary::Min => [a, b].into_iter().for_each(|operand| self.assume_at_most(result, operand, 0)),
            Binary::Max => [a, b].into_iter().for_each(|operand| self.assume_at_most(operand, result, 0)),
            Binary::And => {
                for mask in [(a, x), (b, y)].into_iter().filter(|(_, interval)| interval.low >= 0) {
                    self.assume_at_most(result, mask.0, 0);
                }
            }
            Binary::Rem if y.low >= 0 => self.assume_at_most(result, b, -1),
            Binary::Div | Binary::Shr | Binary::ShrUnsigned if x.low >= 0 => self.assume_at_most(result, a, 0),
            _ => {}
        }
    }

    /// Notes that `sum - base` lies in `by`. A large bound would only use up the steps of proofs.
    fn assume_offset(&mut self, sum: Value, base: Value, by: Interval) {
        const SMALL: i64 = 1 << 16;
        if by.high < SMALL {
            self.assume_at_most(sum, base, by.high);
        }
        if by.low > -SMALL {
            self.assume_at_most(base, sum, -by.low);
        }
    }

    /// Notes what follows from an operation that gives an `Int`.
    pub fn define(&mut self, result: Value, op: &Op) {
        let interval = match *op {
            Op::Const(Const::Int(int)) => Interval::new(int, int),
            Op::Binary(op, a, b) => return self.define_binary(result, op, a, b),
            Op::Unary(op, a) => self.intervals[a].unary(op).unwrap_or(Interval::FULL),
            Op::Select { then, otherwise, .. } => self.intervals[then].union(self.intervals[otherwise]),
            Op::Length(_) => Interval::LENGTH,
            Op::Get { layout: LayoutId::STR, .. } => Interval::new(0, 255),
            _ => return,
        };
        self.narrow(result, interval);
    }
}
