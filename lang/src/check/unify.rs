//! Type variables, and making two types equal.
//!
//! Invariant: no walk visits more than `MAX_TYPE_SIZE` parts. Variables share structure, so a short program can name
//! a type of 2^60 parts. Nothing is ever undone: where a guess may be wrong, `could_unify` looks first.

use crate::typed::{MAX_TYPE_SIZE, Type};

#[derive(Clone)]
enum Slot {
    /// Joining by rank keeps chains of variables short.
    Unknown {
        rank: u8,
    },
    Known(Type),
}

#[derive(Default)]
pub struct Table {
    slots: Vec<Slot>,
}

fn spend(budget: &mut usize) -> Option<()> {
    *budget = budget.checked_sub(1)?;
    Some(())
}

impl Table {
    pub fn fresh(&mut self) -> Type {
        self.slots.push(Slot::Unknown { rank: 0 });
        Type::Var(self.slots.len() as u32 - 1)
    }

    /// `ty`, or what it is known to be, if it is a variable.
    pub fn shallow<'t>(&'t self, mut ty: &'t Type) -> &'t Type {
        while let Type::Var(var) = ty
            && let Slot::Known(known) = &self.slots[*var as usize]
        {
            ty = known;
        }
        ty
    }

    /// `ty` without up to `most` layers of optional, and how many there were.
    pub fn peel<'t>(&'t self, ty: &'t Type, most: usize) -> (&'t Type, usize) {
        let (mut ty, mut layers) = (self.shallow(ty), 0);
        while let Type::Optional(inner) = ty
            && layers < most
        {
            (ty, layers) = (self.shallow(inner), layers + 1);
        }
        (ty, layers)
    }

    /// What is inside all the layers of optional, and how many there are.
    pub fn core<'t>(&'t self, ty: &'t Type) -> (&'t Type, usize) {
        self.peel(ty, MAX_TYPE_SIZE)
    }

    /// Whether `test` holds for every part of `ty`, and there are not too many.
    pub fn all(&self, ty: &Type, mut test: impl FnMut(&Type) -> bool) -> bool {
        self.all_within(ty, &mut test, &mut { MAX_TYPE_SIZE })
    }

    fn all_within(&self, ty: &Type, test: &mut impl FnMut(&Type) -> bool, budget: &mut usize) -> bool {
        let ty = self.shallow(ty);
        spend(budget).is_some() && test(ty) && ty.children().all(|child| self.all_within(child, test, budget))
    }

    /// `ty` with all that is known filled in, and `unknown` for the rest. `None` if it is too large.
    pub fn resolve(&self, ty: &Type, unknown: &Type) -> Option<Type> {
        self.all(ty, |_| true).then(|| self.fill(ty, unknown))
    }

    fn fill(&self, ty: &Type, unknown: &Type) -> Type {
        match self.shallow(ty) {
            Type::Var(_) => unknown.clone(),
            ty if !ty.contains(&|part| matches!(part, Type::Var(_))) => ty.clone(),
            ty => ty.map_children(|child| self.fill(child, unknown)),
        }
    }

    /// `ty`, from another table, with a new variable for each of its own.
    pub fn import(&mut self, ty: &Type) -> Type {
        if let Type::Var(_) = ty { self.fresh() } else { ty.map_children(|child| self.import(child)) }
    }

    /// Whether the shapes agree, taking every variable to fit anything.
    pub fn could_unify(&self, a: &Type, b: &Type) -> bool {
        self.agree(a, b, &mut { MAX_TYPE_SIZE })
    }

    fn agree(&self, a: &Type, b: &Type, budget: &mut usize) -> bool {
        match (self.shallow(a), self.shallow(b)) {
            (Type::Var(_) | Type::Error, _) | (_, Type::Var(_) | Type::Error) => true,
            (a, b) => {
                spend(budget).is_some()
                    && a.same_constructor(b)
                    && a.children().zip(b.children()).all(|(a, b)| self.agree(a, b, budget))
            }
        }
    }

    /// Makes the types equal, if it can.
    pub fn unify(&mut self, a: &Type, b: &Type) -> bool {
        self.could_unify(a, b) && self.unify_within(a, b, &mut { MAX_TYPE_SIZE })
    }

    fn unify_within(&mut self, a: &Type, b: &Type, budget: &mut usize) -> bool {
        match (self.shallow(a).clone(), self.shallow(b).clone()) {
            (Type::Var(a), Type::Var(b)) => {
                self.link(a, b);
                true
            }
            (Type::Never, ty) | (ty, Type::Never) => matches!(ty, Type::Never | Type::Error),
            (Type::Var(var), ty) | (ty, Type::Var(var)) => {
                let finite = self.all(&ty, |part| *part != Type::Var(var));
                if finite {
                    self.slots[var as usize] = Slot::Known(ty);
                }
                finite
            }
            (Type::Error, ty) | (ty, Type::Error) => {
                // What the error kept us from learning must not be reported as unknown.
                _ = spend(budget).is_some()
                    && ty.children().all(|child| self.unify_within(child, &Type::Error, budget));
                true
            }
            (a, b) => {
                spend(budget).is_some()
                    && a.same_constructor(&b)
                    && a.children().zip(b.children()).all(|(a, b)| self.unify_within(a, b, budget))
            }
        }
    }

    fn link(&mut self, a: u32, b: u32) {
        let rank = |var: u32| if let Slot::Unknown { rank } = self.slots[var as usize] { rank } else { 0 };
        let (low, high) = if rank(a) < rank(b) { (a, b) } else { (b, a) };
        if a != b {
            let rank = rank(high).max(rank(low) + 1);
            self.slots[high as usize] = Slot::Unknown { rank };
            self.slots[low as usize] = Slot::Known(Type::Var(high));
        }
    }
}
