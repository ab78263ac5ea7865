//! What is remembered of an event that was no repeat.

/// 96 bits of a hash of the `by` values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub(super) low: u64,
    pub(super) high: u32,
}

impl Identity {
    #[inline]
    pub fn of(values: &[u8]) -> Self {
        let hash = xxhash_rust::xxh3::xxh3_128(values);
        Self { low: hash as u64, high: (hash >> 64) as u32 }
    }
}

pub(super) type StoredEntry = [[u8; 8]; 3];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Entry {
    pub low: u64,
    pub high: u32,
    /// How many seconds the clock was past `time`; or with [`IN_ERA`] set, the era.
    pub arrival: u32,
    pub time: i64,
}

const IN_ERA: u32 = 1 << 31;

/// From when an event is remembered. A late one goes by its arrival and not by its own time, or
/// its double would be missed.
#[derive(Clone, Copy)]
pub(super) enum Arrival {
    Time(i64),
    /// For one that is further behind the clock than `window` and `grace`, as in a backfill.
    Era(u32),
}

/// What arrived before this is forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Horizon {
    pub time: i64,
    pub era: u32,
}

impl Entry {
    #[inline]
    pub fn new(Identity { low, high }: Identity, time: i64, arrival: Arrival) -> Self {
        let arrival = match arrival {
            Arrival::Era(era) => IN_ERA | era,
            Arrival::Time(now) => {
                let late = u64::try_from(now - time).unwrap_or(0).div_ceil(1_000_000);
                late.min(u64::from(IN_ERA - 1)) as u32
            }
        };
        Self { low, high, arrival, time }
    }

    #[inline]
    pub fn arrival(self) -> Arrival {
        match self.arrival & IN_ERA {
            0 => Arrival::Time(self.time + i64::from(self.arrival) * 1_000_000),
            _ => Arrival::Era(self.arrival & !IN_ERA),
        }
    }

    #[inline]
    pub fn is_within(self, horizon: Horizon) -> bool {
        match self.arrival() {
            Arrival::Time(time) => time >= horizon.time,
            Arrival::Era(era) => era >= horizon.era,
        }
    }

    pub fn to_stored(self) -> StoredEntry {
        let middle = u64::from(self.arrival) << 32 | u64::from(self.high);
        [self.low, middle, self.time as u64].map(u64::to_le_bytes)
    }

    pub fn from_stored(words: &StoredEntry) -> Self {
        let [low, middle, time] = words.map(u64::from_le_bytes);
        Self { low, high: middle as u32, arrival: (middle >> 32) as u32, time: time as i64 }
    }
}

/// The latest arrivals among some entries, of each kind.
#[derive(Clone, Copy, Debug, Default)]
pub struct LastArrivals {
    pub time: Option<i64>,
    pub era: Option<u32>,
}

impl LastArrivals {
    pub(super) fn with(self, entry: Entry) -> Self {
        match entry.arrival() {
            Arrival::Time(time) => Self { time: self.time.max(Some(time)), ..self },
            Arrival::Era(era) => Self { era: self.era.max(Some(era)), ..self },
        }
    }
}
