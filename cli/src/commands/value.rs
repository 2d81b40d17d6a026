//! `get` and `put`.

use std::io::{self, IsTerminal, Read};
use std::slice;

use leasehold::{Locker, Value};
use serde_json::json;

use crate::exit::{Exit, Failure, Outcome};
use crate::locking::{Enclosing, StoreArgs};
use crate::output::{Output, Safe};

// `get` and `put` have their own descriptions, in the list of commands.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "A lock's value is up to 32 KiB of your own data, such as a checkpoint, that passes from \
one holder to the next. A value that was never set is printed as nothing.

To act as the holder, run these commands inside a `run` of that lock, or give --id. They then exit 4 \
once a later holder has read or written the value, so a stale holder cannot overwrite it. `put` works \
only for the holder.

Examples:
  leasehold run import -- sh -c 'import-from \"$(leasehold get import)\" | leasehold put import'
  echo v42 | leasehold put deploy --id \"$id\""
)]
pub(crate) struct Args {
    /// The lock
    name: String,

    /// Act as this holder, by the id that `try` or `acquire` printed
    #[arg(long)]
    id: Option<String>,

    #[command(flatten)]
    store: StoreArgs,
}

pub(crate) fn get(args: Args, out: Output) -> Outcome {
    args.using(async |locks| {
        let bytes = match args.fenced(locks).await? {
            Some(value) => value.get().await?,
            None => locks.peek(&args.name).await?,
        };
        let text = bytes.as_deref().map(String::from_utf8_lossy);
        if out.is_json() {
            let hex = bytes.as_ref().map(hex::encode);
            out.json(&json!({"name": args.name, "value": text, "hex": hex}))
        } else if io::stdout().is_terminal() {
            text.iter().flat_map(|text| text.lines()).try_for_each(|line| out.line(Safe(line)))
        } else {
            out.raw(&bytes.unwrap_or_default())
        }
    })
}

pub(crate) fn put(args: Args, out: Output) -> Outcome {
    if args.id.is_none() && Enclosing::from_environment().token_of(&args.name).is_none() {
        return Err(Failure::usage(format_args!(
            "only the holder of lock {:?} can set its value: use this inside a `leasehold run` of that lock, or \
             give the --id that `try` or `acquire` printed",
            args.name
        )));
    }
    let mut bytes = Vec::new();
    io::stdin().take(Value::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    args.using(async |locks| {
        if let Some(value) = args.fenced(locks).await? {
            value.put(&bytes).await?;
        }
        if out.is_json() {
            out.json(&json!({"name": args.name, "bytes": bytes.len()}))
        } else {
            Ok(())
        }
    })
}

impl Args {
    fn using(&self, command: impl AsyncFnOnce(&Locker) -> Outcome<()>) -> Outcome {
        let outcome = self.store.using(async |locks| command(locks).await.map(|()| Exit::DONE));
        outcome.map_err(|failure| self.store.about(slice::from_ref(&self.name)).explain(failure))
    }

    /// The value as its holder has it, if this process acts for one.
    async fn fenced(&self, locks: &Locker) -> Outcome<Option<Value>> {
        Ok(match (&self.id, Enclosing::from_environment().token_of(&self.name)) {
            (Some(id), _) => Some(locks.value_as(&self.name, id).await?),
            (None, Some(token)) => Some(locks.value_with(&self.name, token).await?),
            (None, None) => None,
        })
    }
}
