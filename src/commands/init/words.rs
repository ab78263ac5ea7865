//! What a value's name says about it. Each list of words is separated by spaces.

use crate::core::value::{Path, Root};

/// They end a name without saying what it stands for, as in `shop_id` or `service.name`.
const SUFFIXES: &str = "id uid uuid guid key name slug code no nr number ref value";
const ID: &str = "id ids uid uuid guid key pk fk no nr number ref hash token";
/// They end in `id` and are none.
const NOT_IDS: &str = "paid prepaid unpaid repaid bid valid invalid void liquid grid";

/// Whom an event is billed or credited to.
pub const OWNER: &str = "customer tenant subject account org organization organisation team shop \
    store merchant seller vendor subscription workspace project company api apikey advertiser \
    publisher partner";
/// What an event is about.
pub const THING: &str = "service host hostname route endpoint path model sku product item banner \
    campaign ad app application site domain page device sensor meter event country region symbol \
    channel category feature plan server";
/// There are too many of these for a row each.
pub const PERSON: &str = "user visitor session ip addr address anonymous distinct email client \
    member player buyer";
/// How an event turned out.
pub const OUTCOME: &str = "status level severity result outcome";
pub const PROSE: &str = "message msg note notes comment description body title agent referer \
    referrer query stack trace exception password secret";
/// Numbers that name a kind of thing.
pub const LABEL: &str = "status code type kind level severity priority version port zip zipcode \
    postcode phone year month day hour weekday category class state flag mode tier errno \
    flags specversion protocol asn suite last4 pin width height";
/// Numbers that name a place in a log, a sequence or the world.
pub const POSITION: &str = "pos position offset lsn scn seq sequence seqno index idx partition \
    row line rank revision rev epoch generation serial xmin xoffset gtid thread nonce checksum crc lat \
    lon lng latitude longitude x y";
pub const MONEY: &str = "amount price cost costs revenue fee fees tax vat charge discount spend \
    subtotal payment refund profit tip shipping gross usd eur gbp";
pub const QUANTITY: &str = "count qty quantity tokens bytes size length units items total cents \
    credits points clicks views impressions requests calls hits errors retries rows weight volume \
    distance kwh usage value sum num used consumed";
pub const WAIT: &str = "latency duration elapsed took delay time rtt ms millis us ns";
pub const LEVEL: &str = "temperature temp humidity pressure ratio rate score rating percent pct \
    percentage age balance speed voltage battery cpu load limit ttl timeout avg average mean min \
    max stock";
pub const TIME: &str = "t ts at on time timestamp date datetime dt day created occurred updated \
    when epoch millis msec start end";

/// The words of a path, in lower case.
pub struct Name {
    /// Those of its last key, after those of the key before if the last is only a suffix.
    words: Vec<String>,
    outer: Vec<String>,
}

impl Name {
    pub fn of(path: &Path) -> Self {
        let mut keys = Vec::from_iter(path.keys().map(split));
        let mut words = keys.pop().unwrap_or_default();
        if path.root == Root::Headers
            && matches!(&words[..], [first, _, ..] if is_in(first, "ce x"))
        {
            words.remove(0);
        }
        if words.iter().all(|word| is_in(word, SUFFIXES)) {
            let parent = keys.pop_if(|key| !is_wrapper(&key.join("_")));
            words.splice(..0, parent.unwrap_or_default());
        }
        Self { words, outer: keys.concat() }
    }

    pub fn has(&self, list: &str) -> bool {
        self.words.iter().any(|word| is_in(word, list))
    }

    pub fn ends_in(&self, list: &str) -> bool {
        self.words.last().is_some_and(|word| is_in(word, list))
    }

    /// The list has names in snake_case.
    pub fn is(&self, list: &str) -> bool {
        is_in(&self.words.join("_"), list)
    }

    pub fn is_within(&self, list: &str) -> bool {
        self.outer.iter().any(|word| is_in(word, list))
    }

    /// `customer_id` and `customerid` stand for a customer, and `customer_tier` does not.
    pub fn stands_for(&self, list: &str) -> bool {
        let noun = self.words.iter().rfind(|word| !is_in(word, SUFFIXES));
        noun.is_some_and(|it| {
            is_in(it, list) || it.strip_suffix("id").is_some_and(|it| is_in(it, list))
        })
    }

    pub fn is_id(&self) -> bool {
        let is_joined = |word: &String| word.ends_with("id") && !is_in(word, NOT_IDS);
        self.ends_in(ID) || self.has("id") || self.words.last().is_some_and(is_joined)
    }

    /// As `seats` and `gb_hours` are, which count something.
    pub fn is_plural(&self) -> bool {
        let is_plural =
            |word: &str| word.ends_with('s') && !word.ends_with("ss") && !word.ends_with("us");
        self.words.last().is_some_and(|word| word.len() > 3 && is_plural(word))
    }

    pub fn is_money(&self) -> bool {
        self.has(MONEY) || self.ends_in("total balance")
    }
}

/// Such a key holds the event's own members, and adds nothing to their names.
pub fn is_wrapper(key: &str) -> bool {
    is_in(key, "payload after data properties metadata")
}

fn is_in(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Reads snake_case, kebab-case and camelCase.
fn split(key: &str) -> Vec<String> {
    let (mut spaced, mut was_lower) = (String::new(), false);
    for letter in key.chars() {
        spaced.extend((was_lower && letter.is_uppercase()).then_some(' '));
        spaced.extend(letter.to_lowercase());
        was_lower = letter.is_lowercase();
    }
    let words = spaced.split(|letter: char| !letter.is_alphanumeric());
    words.filter(|word| !word.is_empty()).map(String::from).collect()
}
