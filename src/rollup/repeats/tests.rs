use std::time::Duration;

use super::*;

const SECOND: i64 = 1_000_000;

fn memory() -> RepeatMemory {
    let (window, grace) = (Duration::from_secs(10), Duration::from_secs(60));
    RepeatMemory::new(&Repeats { by: vec![], window, grace, drop: false, partitioned: true })
}

fn judge(memory: &mut RepeatMemory, offset: i64, who: i64, time: i64) -> bool {
    let identity = Identity::of(&who.to_le_bytes());
    let is_repeat = memory.is_repeat(identity, time);
    if !is_repeat {
        memory.remember(identity, time);
    }
    memory.observe(offset, time);
    is_repeat
}

#[test]
fn a_repeat_is_near_any_earlier_event_that_was_no_repeat() {
    let mut memory = memory();
    let verdicts = [0, 9, 10, 30, 19, 20, -9, -10].map(|at| judge(&mut memory, 0, 1, at * SECOND));
    assert_eq!(verdicts, [false, true, false, false, true, false, true, false]);
}

#[test]
fn verdicts_are_the_same_after_any_flushes_and_restarts() {
    let mut random = fastrand::Rng::with_seed(4);
    let (mut steady, mut restarted, mut stored) = (memory(), memory(), Vec::new());
    let mut repeats = 0;
    for offset in 0..40_000 {
        let lateness =
            if random.u8(..10) == 0 { random.i64(-100..200) } else { random.i64(..3).max(0) };
        let (who, time) = (random.i64(0..300), offset * SECOND / 20 - lateness * SECOND);
        let verdict = judge(&mut steady, offset, who, time);
        assert_eq!(judge(&mut restarted, offset, who, time), verdict, "at {offset}");
        repeats += i32::from(verdict);
        if random.u16(..500) == 0 {
            let batch = restarted.seal();
            restarted = memory();
            restarted.restore_clock(&batch.clock);
            let horizon = batch.horizon;
            stored.push(batch);
            stored.retain(|batch| batch.seen_until >= horizon);
            stored.iter().flat_map(Remembered::pieces).for_each(|p| restarted.restore_entries(p));
        }
    }
    assert!(repeats > 1000 && stored.len() < 30);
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
    // 70 s and two blocks of events, and the strays, are remembered.
    assert!(memory.bytes_in_memory() < 48 * (7000 + 512 + 200), "{}", memory.bytes_in_memory());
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
    assert!(memory.unflushed_bytes() < 24 * 20_000);
    // 70 s of events, and those since the middle of the last whole block.
    let stored = memory.seal().entries.len() / 24;
    assert!((7000..7512).contains(&stored), "{stored}");
}

#[test]
fn the_stored_form_never_changes() {
    let mut memory = memory();
    memory.remember(Identity::of(b""), 258);
    let expected = *b"\x7f\x49\x8d\x46\x24\xc3\x01\x60\xd8\x98\x47\x01\0\0\0\0\x02\x01\0\0\0\0\0\0";
    assert_eq!(memory.seal().entries, expected);
}
