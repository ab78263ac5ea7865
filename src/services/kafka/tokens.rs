//! Keeps a login token fresh on a thread of its own, so that no worker waits for a renewal.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use super::client::WARNINGS;
use super::{Error, Result};

const RETRY_AFTER_MS: i64 = 2000;
/// Tokens expire by the wall clock, which also runs while the machine is suspended.
const LOOK_AT_CLOCK_EVERY_MS: i64 = 1000;

pub struct Token {
    pub value: String,
    pub expires_at_ms: i64,
    pub principal: String,
    /// Names and values, in turn.
    pub extensions: Vec<String>,
}

#[derive(Default)]
pub struct Tokens {
    latest: Mutex<Latest>,
    answered: Condvar,
}

#[derive(Default)]
struct Latest {
    token: Option<Arc<Token>>,
    /// Why no newer token came.
    failure: Option<Error>,
}

impl Tokens {
    /// Calls `fetch` now, and again after four fifths of each token's life.
    pub fn keep_fresh(mut fetch: impl FnMut() -> Result<Token> + Send + 'static) -> Arc<Self> {
        let tokens = Arc::<Self>::default();
        let shared = Arc::downgrade(&tokens);
        let renew = move || {
            while let Some(tokens) = shared.upgrade() {
                sleep_until(tokens.take_in(fetch()));
            }
        };
        std::thread::Builder::new().name("tokens".into()).spawn(renew).expect("threads start");
        tokens
    }

    /// The newest token, for as long as it is good. It waits only for the very first answer.
    pub fn current(&self) -> Result<Arc<Token>> {
        let latest = self.latest.lock().expect("no holder panics");
        let is_unanswered = |it: &mut Latest| it.token.is_none() && it.failure.is_none();
        let latest = self.answered.wait_while(latest, is_unanswered).expect("no holder panics");
        let late = || Error::Unavailable("the token expired before a new one came".into());
        let good = latest.token.clone().filter(|token| token.expires_at_ms > now_ms());
        good.ok_or_else(|| latest.failure.clone().unwrap_or_else(late))
    }

    /// Gives the time of the next attempt.
    fn take_in(&self, outcome: Result<Token>) -> i64 {
        let mut latest = self.latest.lock().expect("no holder panics");
        let life_ms = outcome.as_ref().map_or(0, |token| token.expires_at_ms - now_ms());
        match outcome {
            Ok(token) => *latest = Latest { token: Some(Arc::new(token)), failure: None },
            Err(error) => {
                if latest.token.as_ref().is_some_and(|token| token.expires_at_ms > now_ms()) {
                    WARNINGS.warn(format!(
                        "Kafka's token is still good, but could not be renewed: {error}"
                    ));
                }
                latest.failure = Some(error);
            }
        }
        self.answered.notify_all();
        now_ms() + RETRY_AFTER_MS.max(life_ms / 5 * 4)
    }
}

fn sleep_until(time_ms: i64) {
    while let left_ms @ 1.. = time_ms - now_ms() {
        std::thread::sleep(Duration::from_millis(left_ms.min(LOOK_AT_CLOCK_EVERY_MS) as u64));
    }
}

pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token(value: &str, life_ms: i64) -> Result<Token> {
        let (principal, extensions) = Default::default();
        Ok(Token { value: value.into(), expires_at_ms: now_ms() + life_ms, principal, extensions })
    }

    #[test]
    fn a_failed_renewal_keeps_the_token_until_it_expires() {
        let tokens = Tokens::default();
        let refusal = || Err(Error::Denied("no".into()));
        tokens.take_in(token("good", 3_600_000));
        assert!(tokens.take_in(refusal()) <= now_ms() + RETRY_AFTER_MS);
        assert_eq!(tokens.current().unwrap().value, "good");

        tokens.take_in(token("expired", -1));
        tokens.take_in(refusal());
        assert!(matches!(tokens.current(), Err(Error::Denied(_))));
        tokens.take_in(token("new", 3_600_000));
        assert_eq!(tokens.current().unwrap().value, "new");
    }
}
