//! `tallyfold migrate`

use super::confirm::Consent;
use super::table::printable;
use super::{Common, print};
use crate::commands::report::rollup_named;
use crate::config::Needs;
use crate::core::rollup::Shape;
use crate::error::Result;
use crate::services::clock::now_us;
use crate::services::store::{self, Changes, Store};

/// Store a change that `run` won't make unasked, such as a `keep` that deletes rows
#[derive(clap::Args)]
#[command(after_help = "\
It says what it will do, and exits 2 without a yes.

Examples:
  tallyfold migrate api_usage_daily        see what the changed file would delete
  tallyfold migrate api_usage_daily --yes  and store the change")]
pub struct Args {
    rollup: String,
    #[command(flatten)]
    consent: Consent,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let plan = common.plan(Needs::Everything)?;
        let shape = Shape::of(rollup_named(&plan, &self.rollup)?);
        let (name, shapes) = (shape.name(), std::slice::from_ref(&shape));
        let store = Store::open_existing(&plan.database)?;
        store.steps(shapes, Changes::Migrate, now_us()).await?;
        let deploy = Changes::Deploy { group: &plan.kafka.group };
        let effect = match store.steps(shapes, deploy, now_us()).await {
            Ok(_) => {
                return print(printable(&format!(
                    "{name} needs no migration: `tallyfold run` accepts it as it is."
                )));
            }
            Err(store::Error::Refused(_)) => store.keep_loss(&shape, now_us()).await?,
            Err(error) => return Err(error.into()),
        };
        let effect = effect.unwrap_or(format!(
            "{name} has no rows, and is taken from the configuration that runs it"
        ));
        self.consent.ask(&effect)?;
        store.deploy(shapes, Changes::Migrate, now_us()).await?;
        store.store_keep(&shape, &effect, now_us()).await?;
        print("The change is stored, and takes effect when `tallyfold run` has this configuration.")
    }
}
