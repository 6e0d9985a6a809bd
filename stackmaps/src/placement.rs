//! Decides where polls go, and where they can be left out.
//!
//! Invariant: every cycle passes a poll, or a call that polls, or is a loop that the front end calls counted.
//! A loop's poll is at the start of a block and never on the back edge itself, where no code would follow the branch
//! and Cranelift would invert it.

use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Inst, SourceLoc};
use cranelift_codegen::loop_analysis::Loop;

use crate::annotations::Place;
use crate::flow::Flow;
use crate::{Annotations, CallKind, MethodPolls, Offer, PollKind};

/// Why a poll was left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The call was inlined.
    Inlined,
    /// The loop is counted.
    Counted,
    /// Each trip round the loop already passes a poll.
    Covered,
}

/// A poll that is not there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Omitted {
    pub kind: PollKind,
    pub reason: Reason,
    /// The front end's position.
    pub source: SourceLoc,
}

/// A poll to insert.
pub(crate) struct Wanted {
    pub before: Inst,
    pub kind: PollKind,
    pub place: Place,
}

#[derive(Default)]
pub(crate) struct Placement {
    pub polls: Vec<Wanted>,
    pub omitted: Vec<Omitted>,
    /// The headers of loops that go without a poll because they are counted.
    pub counted: EntitySet<Block>,
}

pub(crate) fn place(func: &Function, annotations: &Annotations, method_polls: MethodPolls) -> Placement {
    let flow = Flow::new(func);
    let mut placer = Placer { func, annotations, polled: EntitySet::new(), placement: Placement::default() };
    placer.place_method_polls(&flow, method_polls);
    placer.place_loop_polls(&flow);
    placer.placement
}

struct Placer<'a> {
    func: &'a Function,
    annotations: &'a Annotations,
    polled: EntitySet<Block>,
    placement: Placement,
}

impl Placer<'_> {
    fn place_method_polls(&mut self, flow: &Flow, method_polls: MethodPolls) {
        let kind = match method_polls {
            MethodPolls::Entry => {
                self.poll_at_start(flow.order[0], PollKind::Entry, self.annotations.entry.clone());
                PollKind::Entry
            }
            MethodPolls::Exit => {
                for &block in &flow.order {
                    let last = self.func.layout.last_inst(block).expect("a block ends in a terminator");
                    if self.func.dfg.insts[last].opcode().is_return() {
                        let place = Place { source: self.func.srcloc(last), state: Vec::new() };
                        self.placement.polls.push(Wanted { before: last, kind: PollKind::Exit, place });
                    }
                }
                PollKind::Exit
            }
        };
        let inlined = self.annotations.inlined.iter();
        self.placement.omitted.extend(inlined.map(|&source| Omitted { kind, reason: Reason::Inlined, source }));
    }

    fn place_loop_polls(&mut self, flow: &Flow) {
        for (&call, &kind) in &self.annotations.calls {
            if let (CallKind::Polls, Some(block)) = (kind, self.func.layout.inst_block(call)) {
                self.polled.insert(block);
            }
        }
        let mut offers = SecondaryMap::<Loop, Vec<Block>>::new();
        for &block in &flow.order {
            match (self.annotations.offers.get(&block), flow.loops.innermost_loop(block)) {
                (Some(_), Some(cycle)) => offers[cycle].push(block),
                (Some((Offer::Strip, place)), None) => self.poll_at_start(block, PollKind::Strip, place.clone()),
                _ => {}
            }
        }
        // Inner loops first, since their polls may cover the loops round them.
        for cycle in flow.order.iter().rev().filter_map(|&block| flow.loops.is_loop_header(block)) {
            self.place_in_loop(flow, cycle, &offers[cycle]);
        }
        for block in flow.unpolled_cycles(&self.polled, &self.placement.counted) {
            self.poll_at_start(block, PollKind::BackEdge, self.place_of(block));
        }
    }

    fn place_in_loop(&mut self, flow: &Flow, cycle: Loop, offers: &[Block]) {
        let header = flow.loops.loop_header(cycle);
        let covered = !flow.has_unpolled_trip(cycle, &self.polled);
        let mut counted = !offers.is_empty();
        if offers.is_empty() {
            self.take_offer(header, PollKind::BackEdge, self.place_of(header), covered);
        }
        for &block in offers {
            let (offer, place) = self.annotations.offers[&block].clone();
            counted &= offer == Offer::Counted;
            match offer {
                Offer::Counted => self.omit(PollKind::BackEdge, Reason::Counted, place.source),
                Offer::BackEdge => self.take_offer(block, PollKind::BackEdge, place, covered),
                Offer::Strip => self.take_offer(block, PollKind::Strip, place, covered),
            }
        }
        if counted {
            self.placement.counted.insert(header);
        }
    }

    fn take_offer(&mut self, block: Block, kind: PollKind, place: Place, covered: bool) {
        if covered { self.omit(kind, Reason::Covered, place.source) } else { self.poll_at_start(block, kind, place) }
    }

    fn omit(&mut self, kind: PollKind, reason: Reason, source: SourceLoc) {
        self.placement.omitted.push(Omitted { kind, reason, source });
    }

    fn poll_at_start(&mut self, block: Block, kind: PollKind, place: Place) {
        self.polled.insert(block);
        self.placement.polls.push(Wanted { before: self.first_inst(block), kind, place });
    }

    fn place_of(&self, block: Block) -> Place {
        Place { source: self.func.srcloc(self.first_inst(block)), state: Vec::new() }
    }

    fn first_inst(&self, block: Block) -> Inst {
        self.func.layout.first_inst(block).expect("a block ends in a terminator")
    }
}
