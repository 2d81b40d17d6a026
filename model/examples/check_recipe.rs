//! Checks a Redis lock with a common mistake, and then its mended form.
//!
//! ```sh
//! cargo run -p leasehold-model --example check_recipe
//! ```

use leasehold_model::recipe::{Check, Client, Failed, Fault, Grant, Io, Recipe, Report};

const TTL: u32 = 30;

/// `SET NX EX` to lock and `DEL` to unlock. The holder stops work when its TTL is up.
struct PlainDelete;

impl Recipe for PlainDelete {
    type Value = &'static str;

    async fn acquire(&self, io: &Io<Self::Value>) -> Result<Option<Grant>, Failed> {
        let sent = io.monotonic();
        let won = io.set(io.lock(), io.client()).if_absent().ttl(TTL).await?;
        Ok(won.then(|| Grant::new().until(sent + TTL)))
    }

    async fn release(&self, io: &Io<Self::Value>) -> Result<(), Failed> {
        io.delete(io.lock()).await?;
        Ok(())
    }
}

/// The same, but it deletes the key only if it still holds this client's name.
struct CompareAndDelete;

impl Recipe for CompareAndDelete {
    type Value = &'static str;

    async fn acquire(&self, io: &Io<Self::Value>) -> Result<Option<Grant>, Failed> {
        PlainDelete.acquire(io).await
    }

    async fn release(&self, io: &Io<Self::Value>) -> Result<(), Failed> {
        io.delete(io.lock()).if_value(io.client()).await?;
        Ok(())
    }
}

fn check(recipe: impl Recipe) -> Report {
    let client = |name| Client::new(name).acquire().work(10).release();
    Check::new(recipe)
        .client(client("A"))
        .client(client("B"))
        .client(client("C"))
        .fault(Fault::Pause)
        .time(40, 10)
        .run()
}

fn main() {
    let broken = check(PlainDelete);
    println!("{broken}");
    assert_eq!(broken.violated(), Some("Exclusion"));

    let mended = check(CompareAndDelete);
    println!("CompareAndDelete: {mended}");
    mended.assert_holds();
}

#[test]
fn the_broken_recipe_fails_and_the_mended_one_passes() {
    main();
}
