//! What the tables must hold, counted naively from the whole topic.

use std::collections::{BTreeMap, BTreeSet};

use crate::log::{Click, REFUSED_BANNER, Topic};

pub type Rows = BTreeMap<String, Vec<String>>;

struct Seen<'a> {
    click: &'a Click,
    place: (usize, usize),
    is_repeat: bool,
}

fn clicks(topic: &Topic) -> Vec<Seen<'_>> {
    let mut seen = Vec::<Seen<'_>>::new();
    for (partition, log) in topic.partitions.iter().enumerate() {
        for (position, click) in log.clicks.iter().enumerate() {
            let doubles = |earlier: &Seen<'_>| {
                !earlier.is_repeat
                    && (earlier.click.time_ms - click.time_ms).abs() < 10_000
                    && earlier.click.banner == click.banner
                    && earlier.click.user == click.user
            };
            let is_repeat = click.user.is_some() && seen.iter().any(doubles);
            seen.push(Seen { click, place: (partition, position), is_repeat });
        }
    }
    seen
}

fn amounts<'a>(group: &'a [&Seen<'_>]) -> impl Iterator<Item = i64> + 'a {
    group.iter().map(|seen| seen.click.amount.unwrap_or(0))
}

fn sum(group: &[&Seen<'_>]) -> String {
    amounts(group).map(i128::from).sum::<i128>().to_string()
}

/// The rows of `per_minute` from a minute on, and those of `per_banner`.
pub fn tables(topic: &Topic, first_minute: i64) -> [Rows; 2] {
    let all = clicks(topic);
    let (mut minutes, mut banners) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for seen in &all {
        let (minute, banner) = (seen.click.time_ms / 60_000, seen.click.banner);
        if minute >= first_minute && banner != REFUSED_BANNER {
            minutes.entry(format!("{minute} {banner}")).or_default().push(seen);
        }
        if !seen.is_repeat && banner != 2 {
            banners.entry(banner.to_string()).or_default().push(seen);
        }
    }
    let per_minute = minutes.into_iter().map(|(key, group)| {
        let valid = group.iter().filter(|seen| !seen.is_repeat).count();
        let largest = amounts(&group).max().unwrap();
        (key, vec![group.len().to_string(), valid.to_string(), sum(&group), largest.to_string()])
    });
    let per_banner = banners.into_iter().map(|(key, group)| {
        let latest = group.iter().max_by_key(|seen| (seen.click.time_ms, seen.place)).unwrap();
        let users: BTreeSet<_> = group.iter().filter_map(|seen| seen.click.user.as_ref()).collect();
        (
            key,
            vec![
                sum(&group),
                latest.click.amount.unwrap_or(0).to_string(),
                users.len().to_string(),
            ],
        )
    });
    [per_minute.collect(), per_banner.collect()]
}
