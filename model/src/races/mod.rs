//! Race conditions that real lock libraries have, each found by the checker in a model of the
//! library.
//!
//! ```
//! let race = leasehold_model::races::named("check-then-set").unwrap();
//! let report = race.cases[0].find();
//! assert_eq!(report.violated(), Some("Exclusion"));
//! race.cases[0].check_mended().unwrap().assert_holds();
//! ```

mod catalogue;
mod custom;
mod libraries;
mod setups;

use std::time::Duration;

#[doc(hidden)]
pub use custom::Custom;
#[doc(hidden)]
pub use libraries::{Algorithm, Design};
use libraries::{Mends, Record};
use serde::Serialize;

#[doc(hidden)]
pub use crate::recipe::play::{Change, ChangeKind, OnlyIf, Played, Stage};
use crate::recipe::{Check, Report};

/// One way in which a lock goes wrong.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Race {
    /// Its name, in lower case with hyphens.
    pub name: &'static str,
    /// What happens, in one line.
    pub summary: &'static str,
    /// Why it happens.
    pub cause: &'static str,
    /// How to fix the algorithm.
    pub remedy: &'static str,
    /// What leasehold does and does not promise under the same faults.
    pub leasehold: &'static str,
    /// The libraries in whose models it is shown. There is at least one.
    pub cases: &'static [Case],
}

/// A configuration of one library's model in which a race can be found.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Case {
    /// The library.
    pub library: Library,
    /// The clients, settings and faults, in words.
    pub setup: &'static str,
    #[serde(skip)]
    check: fn(Mends) -> Check<Record>,
    #[serde(skip)]
    mends: Mends,
}

/// The library, or the well-known algorithm, that a model describes.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Library {
    /// Its name.
    pub name: &'static str,
    /// The version that was modelled; other versions may differ. `None` for an algorithm that
    /// belongs to no particular library.
    pub version: Option<&'static str>,
}

/// Every race in the catalogue.
pub fn all() -> &'static [Race] {
    catalogue::RACES
}

/// The race of this name, in any letter case, with hyphens or underscores.
pub fn named(name: &str) -> Option<&'static Race> {
    let name = name.trim().replace('_', "-");
    all().iter().find(|race| race.name.eq_ignore_ascii_case(&name))
}

impl Case {
    /// Searches the library's model. The report has the shortest run that shows the race.
    pub fn find(&self) -> Report {
        (self.check)(&[]).title(self.library.to_string()).run()
    }

    /// Searches the same configuration with the race fixed as its `remedy` says. `None` if there is
    /// no simple fix.
    pub fn check_mended(&self) -> Option<Report> {
        let title = format!("{}, mended", self.library);
        (!self.mends.is_empty()).then(|| (self.check)(self.mends).title(title).run())
    }

    /// Finds the race, and plays it on a real store, where each tick of the model lasts `tick`.
    ///
    /// The stage's keys must be absent at first. Removing them afterwards is up to the caller.
    ///
    /// # Cancel safety
    ///
    /// Dropping it stops the play. It blocks while it searches, before the first request.
    #[doc(hidden)]
    pub async fn play<S: Stage>(&self, stage: &mut S, tick: Duration) -> Result<Played, S::Error> {
        (self.check)(&[]).play(stage, tick).await
    }
}

impl std::fmt::Display for Library {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.version {
            Some(version) => write!(f, "a model of {} {version}", self.name),
            None => write!(f, "a {} recipe", self.name),
        }
    }
}
