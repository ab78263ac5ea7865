use std::ops::Range;
use std::time::Duration;

use super::*;

const SECOND: i64 = 1_000_000;

fn repeats() -> Repeats {
    let (window, grace) = (Duration::from_secs(10), Duration::from_secs(60));
    Repeats { by: vec![], window, grace, drop: false, partitioned: true }
}

fn memory() -> RepeatMemory {
    RepeatMemory::new(&repeats(), Reservation::unlimited())
}

/// Brings a memory up to the last of these batches, each with its offsets.
fn load(memory: &mut RepeatMemory, clock: &[u8], stored: &[(Range<i64>, Remembered)]) -> Lacking {
    let next_offset = stored.last().map_or(0, |(offsets, _)| offsets.end);
    let lacking = memory.begin_load(
        1,
        &Progress { next_offset, repeat_clock: clock.into(), ..Progress::default() },
    );
    let is_lacking = |(offsets, _): &&(Range<i64>, _)| match lacking {
        Lacking::Nothing => false,
        Lacking::From(offset) => offsets.end > offset,
        Lacking::All => true,
    };
    stored
        .iter()
        .filter(is_lacking)
        .flat_map(|(_, batch)| batch.pieces())
        .for_each(|it| memory.load(it));
    memory.end_load(1, next_offset);
    lacking
}

fn restored(clock: &[u8]) -> RepeatMemory {
    let mut memory = memory();
    load(&mut memory, clock, &[]);
    memory
}

fn verdict(memory: &mut RepeatMemory, offset: i64, who: i64, time: i64) -> (bool, Option<Doubt>) {
    let identity = Identity::of(&who.to_le_bytes());
    assert!(memory.make_room(GROUP));
    let is_repeat = memory.is_repeat(identity, time);
    let doubt = if is_repeat { None } else { memory.remember(identity, offset, time) };
    memory.observe(offset, time);
    (is_repeat, doubt)
}

fn judge(memory: &mut RepeatMemory, offset: i64, who: i64, time: i64) -> bool {
    verdict(memory, offset, who, time).0
}

#[test]
fn a_repeat_is_near_any_earlier_event_that_was_no_repeat() {
    let mut memory = memory();
    let verdicts = [0, 9, 10, 30, 19, 20, -9, -10].map(|at| judge(&mut memory, 0, 1, at * SECOND));
    assert_eq!(verdicts, [false, true, false, false, true, false, true, false]);
}

#[test]
fn verdicts_are_the_same_after_any_flushes_losses_and_restarts() {
    let mut random = fastrand::Rng::with_seed(4);
    let events = Vec::from_iter((0..60_000).map(|offset| {
        let stray = if random.u8(..10) == 0 { random.i64(-100..200) } else { 0 };
        let backfill = if (20_000..40_000).contains(&offset) { 86_400 } else { 0 };
        (random.i64(0..300), offset * SECOND / 40 - (stray + backfill) * SECOND)
    }));
    let run = |memory: &mut RepeatMemory, offsets: Range<i64>| {
        Vec::from_iter(
            offsets.map(|at| verdict(memory, at, events[at as usize].0, events[at as usize].1)),
        )
    };
    let expected = run(&mut memory(), 0..60_000);
    let (mut owners, mut stored, mut clock) = ([memory(), memory()], Vec::new(), Vec::new());
    let (mut next, mut loads) = (0, Vec::new());
    while next < 59_000 {
        let owner = &mut owners[usize::from(random.u8(..4) == 0)];
        if random.u8(..20) == 0 {
            *owner = memory();
        }
        loads.push(load(owner, &clock, &stored));
        let offsets = next..next + random.i64(1..600);
        assert_eq!(run(owner, offsets.clone()), expected[next as usize..offsets.end as usize]);
        let batch = owner.seal();
        run(owner, offsets.end..offsets.end + random.i64(0..50));
        if random.u8(..4) > 0 {
            owner.note_stored(1, offsets.end);
            let Horizon { time, era } = batch.horizon;
            (next, clock) = (offsets.end, batch.clock.clone());
            stored.push((offsets, batch));
            stored.retain(|(_, it)| it.latest.time >= Some(time) || it.latest.era >= Some(era));
        }
    }
    assert!(
        expected.iter().filter(|(is_repeat, _)| *is_repeat).count() > 1000 && stored.len() < 60
    );
    assert!(loads.iter().filter(|it| **it == Lacking::All).count() < loads.len() / 6, "{loads:?}");
}

#[test]
fn a_backfill_is_forgotten_as_it_goes_and_live_events_are_not() {
    for step in [SECOND / 100, SECOND, -SECOND / 100] {
        let (mut memory, now) = (memory(), 10_000_000 * SECOND);
        (0..600).for_each(|offset| assert!(!judge(&mut memory, offset, offset, now)));
        for offset in 600..300_000 {
            let time = now / 2 + offset * step;
            let is_double = offset % 10 == 9;
            let who = offset - i64::from(is_double) * 5;
            assert_eq!(judge(&mut memory, offset, who, time), is_double);
        }
        let most = if step < 0 { 300_000 } else { 25_000 };
        assert!(memory.bytes_in_memory() < 40 * most, "{step}: {}", memory.bytes_in_memory());
        assert!(judge(&mut memory, 300_000, 7, now));
    }
}

#[test]
fn a_double_of_a_backfill_that_is_forgotten_is_in_doubt() {
    let (mut memory, now) = (memory(), 10_000_000 * SECOND);
    (0..600).for_each(|offset| assert!(!judge(&mut memory, offset, offset, now)));
    for offset in 600..50_000 {
        assert_eq!(verdict(&mut memory, offset, offset, offset * SECOND / 100), (false, None));
    }
    assert_eq!(verdict(&mut memory, 50_000, 2000, 20 * SECOND), (false, Some(Doubt::Late)));
}

#[test]
fn it_stops_at_its_budget_and_gives_memory_back_after_a_peak() {
    let budget = crate::core::budget::Budget::new(1 << 20, 1);
    let mut memory = RepeatMemory::new(&repeats(), budget.reservation(0));
    load(&mut memory, &[], &[]);
    let held =
        (0..).find(|at| !memory.make_room(GROUP) || judge(&mut memory, *at, *at, *at)).unwrap();
    assert!(held > 25_000 && budget.used_bytes() <= 1 << 20, "{held}");

    let mut memory = self::memory();
    load(&mut memory, &[], &[]);
    for offset in 0..130_000 {
        judge(&mut memory, offset, offset, (offset - 100_000).max(0) * SECOND / 40);
        if offset % 100 == 0 {
            memory.seal();
            memory.note_stored(1, offset);
        }
    }
    assert!(memory.bytes_in_memory() < 48 * 10_000, "{}", memory.bytes_in_memory());
}

#[test]
fn stray_times_neither_expire_the_memory_nor_pin_it() {
    let mut memory = memory();
    for offset in 0..200_000 {
        let time = offset * SECOND / 100;
        let stray = if offset % 1000 == 7 { 3500 * SECOND } else { 0 };
        assert!(!judge(&mut memory, offset, offset, time + stray));
        if offset % 1000 == 999 {
            assert!(memory.is_repeat(Identity::of(&(offset - 900).to_le_bytes()), time));
        }
    }
    // 70 s and an eighth, two blocks of events, and the strays are remembered.
    assert!(memory.bytes_in_memory() < 48 * (7875 + 512 + 200), "{}", memory.bytes_in_memory());
}

#[test]
fn a_burst_from_a_fast_clock_makes_it_forget_nothing() {
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..40 {
        let (before, burst) = (random.i64(1..12_000), random.i64(1..5000));
        let skew = 1 << random.u8(20..38);
        let (mut memory, time) = (memory(), |offset| offset * SECOND / 100);
        for offset in 0..before + burst {
            judge(
                &mut memory,
                offset,
                offset,
                time(offset) + if offset < before { 0 } else { skew },
            );
        }
        // All that came in the last 70 s.
        for (offset, who) in (before + burst..).zip((before + burst - 7000).max(0)..before) {
            assert!(judge(&mut memory, offset, who, time(who)), "{before}, {burst}, {skew}: {who}");
        }
    }
}

#[test]
fn a_repeat_is_never_taken_for_new_without_a_doubt() {
    let mut random = fastrand::Rng::with_seed(7);
    let (mut memory, mut missed) = (memory(), 0);
    for who in 0..30_000 {
        let time = |who| who * SECOND / 50;
        assert_eq!(verdict(&mut memory, 2 * who, who, time(who)), (false, None));
        let again = who - random.i64(0..=who.min(5000));
        if random.u8(..10) == 0 {
            let (is_repeat, doubt) = verdict(&mut memory, 2 * who + 1, again, time(again));
            assert!(is_repeat || doubt == Some(Doubt::Late), "{again} after {who}");
            missed += i32::from(!is_repeat);
        }
    }
    assert!(missed > 100);
}

#[test]
fn a_quiet_topic_is_forgotten_too() {
    let mut memory = memory();
    for offset in 0..50_000 {
        judge(&mut memory, offset, offset, offset * SECOND);
    }
    assert!(memory.bytes_in_memory() < 48 * 19 * 256, "{}", memory.bytes_in_memory());
}

#[test]
fn missing_entries_put_their_time_in_doubt() {
    let mut memory = memory();
    judge(&mut memory, 0, 1, 100 * SECOND);
    let mut emptied = restored(&memory.seal().clock);
    assert_eq!(verdict(&mut emptied, 1, 1, 109 * SECOND), (false, Some(Doubt::Deleted)));
    assert_eq!(verdict(&mut emptied, 2, 2, 110 * SECOND), (false, None));
}

#[test]
fn a_clock_of_format_1_has_forgotten_what_it_had() {
    let stored: Vec<_> = [1000 * SECOND, 3, 999].into_iter().flat_map(i64::to_le_bytes).collect();
    let mut memory = restored(&stored);
    assert_eq!(verdict(&mut memory, 800, 1, 939 * SECOND), (false, Some(Doubt::Late)));
    assert_eq!(verdict(&mut memory, 801, 2, 940 * SECOND), (false, None));
}

#[test]
fn a_remembered_event_takes_under_48_bytes() {
    let mut memory = memory();
    for offset in 0..150_000 {
        judge(&mut memory, offset, offset, 0);
        assert!(offset < 1000 || memory.bytes_in_memory() < 48 * offset as usize);
    }
    assert_eq!(memory.seal().pieces().map(<[u8]>::len).sum::<usize>(), 24 * 150_000);
}

#[test]
fn what_is_forgotten_within_a_batch_is_not_stored() {
    let mut memory = memory();
    for offset in 0..100_000 {
        judge(&mut memory, offset, offset, offset * SECOND / 100);
    }
    assert!(memory.unsealed_bytes() < 24 * 40_000);
    // 70 s and an eighth of events, and those since the middle of the last whole block.
    let stored = memory.seal().entries.len();
    assert!((7875..8387).contains(&stored), "{stored}");
}

#[test]
fn the_stored_form_never_changes() {
    let mut memory = memory();
    memory.make_room(GROUP);
    memory.remember(Identity::of(b""), 0, 258);
    let expected = *b"\x7f\x49\x8d\x46\x24\xc3\x01\x60\xd8\x98\x47\x01\0\0\0\0\x02\x01\0\0\0\0\0\0";
    assert_eq!(Vec::from_iter(memory.seal().pieces()), [expected]);
}
