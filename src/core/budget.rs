//! Memory that all of a process's workers draw from before they allocate, shared by need.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// What the allocator takes for so many bytes on their own: it rounds up by as much as a quarter.
pub fn allocated(bytes: usize) -> usize {
    (bytes + bytes / 4).next_multiple_of(16)
}

/// Any rollup may take all that is free. Once nothing is, one that holds less than an even share
/// still gets more, and those that hold more than theirs must give some back.
pub struct Budget {
    limit: usize,
    total: AtomicUsize,
    by_rollup: Vec<AtomicUsize>,
}

/// Some of a budget. It goes back when this is dropped.
pub struct Reservation {
    budget: Arc<Budget>,
    rollup: usize,
    bytes: usize,
}

impl Budget {
    pub fn new(limit: usize, rollups: usize) -> Arc<Self> {
        let by_rollup = (0..rollups).map(|_| AtomicUsize::new(0)).collect();
        Arc::new(Self { limit, total: AtomicUsize::new(0), by_rollup })
    }

    /// An empty one.
    pub fn reservation(self: &Arc<Self>, rollup: usize) -> Reservation {
        Reservation { budget: self.clone(), rollup, bytes: 0 }
    }

    pub fn used_bytes(&self) -> usize {
        self.total.load(Relaxed)
    }

    /// Whether this rollup must give memory back.
    pub fn is_overdrawn_by(&self, rollup: usize) -> bool {
        self.used_bytes() > self.limit && self.by_rollup[rollup].load(Relaxed) > self.share(rollup)
    }

    fn share(&self, rollup: usize) -> usize {
        let is_holder =
            |(at, used): &(usize, &AtomicUsize)| *at == rollup || used.load(Relaxed) > 0;
        self.limit / self.by_rollup.iter().enumerate().filter(is_holder).count()
    }
}

impl Reservation {
    pub fn unlimited() -> Self {
        Budget::new(usize::MAX, 1).reservation(0)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// False if it may not grow so far. It is then as it was.
    pub fn resize(&mut self, bytes: usize) -> bool {
        let before = self.bytes;
        let (total, own) = self.set(bytes);
        let is_granted =
            bytes <= before || total <= self.budget.limit || own <= self.budget.share(self.rollup);
        if !is_granted {
            self.set(before);
        }
        is_granted
    }

    /// Gives what all now hold, and what its rollup does.
    fn set(&mut self, bytes: usize) -> (usize, usize) {
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.bytes, bytes));
        let add = |counter: &AtomicUsize| counter.fetch_add(change, Relaxed).wrapping_add(change);
        (add(&self.budget.total), add(&self.budget.by_rollup[self.rollup]))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rollup_takes_all_that_is_free_and_gives_way_to_one_under_its_share() {
        let budget = Budget::new(100, 3);
        let (mut large, mut small) = (budget.reservation(0), budget.reservation(1));
        assert!(large.resize(100) && !large.resize(101));
        assert!(!budget.is_overdrawn_by(0));
        assert!(small.resize(50) && !small.resize(51));
        assert_eq!([0, 1].map(|rollup| budget.is_overdrawn_by(rollup)), [true, false]);
        drop(large);
        assert_eq!(budget.used_bytes(), 50);
    }
}
