//! Which buckets a recount has counted in full. Only their rows are compared or replaced.

use std::collections::BTreeSet;

use super::pass::Recounted;
use super::{Action, Options};
use crate::services::store::Buckets;

pub struct Coverage {
    /// Earlier buckets have expired, or were not asked for.
    pub first: i64,
    pub proven: BTreeSet<i64>,
    /// The other buckets from `first` on that have events, or were carried.
    pub unproven: BTreeSet<i64>,
    /// Lower than the stored one where a longer `keep` brings rows back.
    pub expired_before: Option<i64>,
}

impl Coverage {
    /// | The bucket | Is proven |
    /// |---|---|
    /// | is carried, or the recount has no event of it | never |
    /// | has the count and checksum of the recount | if the books account for every event |
    /// | has other books, or none | if the recount read every event, and is sure of its repeats |
    pub fn find(recounted: &Recounted, stored: &Buckets, options: &Options) -> Self {
        let (registration, rollup) = (&recounted.books.registration, &recounted.shape.rollup);
        let (action, cutoff) = (options.action, registration.cutoff(rollup, options.now_us));
        let is_balanced = recounted.books.unlisted_events == 0;
        let is_proven = |bucket: &i64| {
            let (Some(sum), books) = (recounted.sums.buckets.get(bucket), stored.get(bucket))
            else {
                return false;
            };
            let has_books = is_balanced && Some(*bucket) >= registration.forgotten_before;
            let matches = has_books && books.is_some_and(|books| books.sum == *sum);
            let is_sure = !has_books || !recounted.sums.doubts.contains_key(bucket);
            !books.is_some_and(|books| books.carried) && (matches || recounted.is_whole && is_sure)
        };
        let listed = stored.iter().filter(|(_, books)| books.sum.events > 0 || books.carried);
        let known: BTreeSet<_> =
            listed.map(|(it, _)| it).chain(recounted.sums.buckets.keys()).copied().collect();

        let mut expired_before = registration.expired_before;
        if let Action::Rebuild { from_bucket, .. } = action
            && cutoff < expired_before
        {
            let asked_for = Some(from_bucket).filter(|from| *from > i64::MIN);
            let with_books = registration.forgotten_before.filter(|_| !recounted.is_whole);
            let floor = cutoff.max(asked_for).max(with_books).min(expired_before);
            expired_before = match (rollup.bucket, expired_before) {
                // Buckets come back from the newest on, up to the first that Kafka lacks a part of.
                (Some(_), Some(end)) => match known
                    .range(floor.unwrap_or(i64::MIN)..end)
                    .rfind(|it| !is_proven(it))
                {
                    Some(lacking) => known.range(lacking + 1..end).next().copied().or(Some(end)),
                    None => floor,
                },
                _ if is_proven(&0) => floor,
                _ => expired_before,
            };
        }
        let first =
            rollup.bucket.and(expired_before).unwrap_or(i64::MIN).max(action.first_bucket());
        let (proven, unproven) = known.range(first..).partition(|bucket| is_proven(bucket));
        Self { first, proven, unproven, expired_before }
    }
}
