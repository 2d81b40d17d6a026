//! `leasehold hold`.

use std::io::{self, BufRead, Read};
use std::slice;
use std::time::Duration;

use leasehold::{ErrorKind, Guard, Lock};
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::args;
use crate::exit::{Exit, Outcome};
use crate::locking::{StoreArgs, TakeArgs, announced};
use crate::output::{Output, Safe};

const LONGEST_LINE: u64 = 1024;
/// How long a last `acquire` may still take once the input has ended, as in `echo acquire | leasehold hold`.
const LAST_ANSWER_WITHIN: Duration = Duration::from_secs(1);

/// Hold a lock for another program, which asks over standard input and output
///
/// It prints `ready`, and then answers each line that it reads with one line. The lock is renewed
/// in the background, and released when the input ends.
///
/// `acquire` waits for the lock as the options say. The answer is `acquired TOKEN`, with the
/// fencing token, or `busy`.
///
/// `check` asks whether the lock is still held. The answer is `held SECONDS`, with the time left
/// from when it was asked, or `lost`.
///
/// `release` releases the lock, and the answer is `released`. Any of the three can be answered with
/// `error TEXT`.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  printf 'acquire\\ncheck\\nrelease\\n' | leasehold hold deploy --timeout 10s")]
pub(crate) struct Args {
    /// The lock
    name: String,

    /// The TTL: how long the lock stays taken if this process dies [default: 30s, or the store's
    /// max_lease if that is shorter]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    lease: Option<Duration>,

    #[command(flatten)]
    take: TakeArgs,

    #[command(flatten)]
    store: StoreArgs,
}

pub(crate) fn run(args: Args, out: Output) -> Outcome {
    let (names, out) = (slice::from_ref(&args.name), out.endless());
    let about = args.store.about(names);
    let say = |line: &str| out.raw(format!("{}\n", Safe(line)).as_bytes());
    let outcome = args.store.claiming(async |locks, interrupts| {
        let lock = args.lease.into_iter().fold(args.take.lock(locks, about)?, Lock::lease);
        let (mut questions, mut guard) = (read_questions(), None::<Guard>);
        say("ready")?;
        let answering = async {
            while let Some(question) = questions.recv().await {
                guard.take_if(|guard| !guard.is_valid());
                let answer = match question.trim().to_ascii_lowercase().as_str() {
                    "" => continue,
                    "acquire" if guard.is_some() => Ok("error it holds the lock already".to_owned()),
                    "acquire" => tokio::select! {
                        taken = announced(locks, names, true, acquire(lock.clone(), args.take.try_only)) => taken.map(|taken| {
                            guard = taken;
                            guard.as_ref().map_or("busy".to_owned(), |it| format!("acquired {}", it.token()))
                        }),
                        () = abandoned(&questions) => break,
                    },
                    "check" => Ok(guard.as_ref().map_or("lost".to_owned(), check)),
                    "release" => match guard.take() {
                        Some(guard) => guard.release().await.map(|()| "released".to_owned()),
                        None => Ok("released".to_owned()),
                    },
                    _ => Ok("error expected acquire, check or release".to_owned()),
                };
                say(&answer.unwrap_or_else(|error| format!("error {error}")))?;
            }
            Ok(Exit::DONE)
        };
        let exit = tokio::select! { exit = answering => return exit, exit = interrupts.next() => exit };
        // Its program may be in the middle of its work.
        guard.into_iter().for_each(Guard::abandon);
        Ok(exit)
    });
    outcome.map_err(|failure| about.explain(failure))
}

async fn acquire(lock: Lock, only_tries: bool) -> Result<Option<Guard>, leasehold::Error> {
    match if only_tries { lock.try_acquire().await } else { lock.acquire().await.map(Some) } {
        Err(error) if error.kind() == ErrorKind::TimedOut => Ok(None),
        taken => taken,
    }
}

/// The time is rounded down, and is read after the question, so it is never overstated.
fn check(guard: &Guard) -> String {
    guard.check().map_or("lost".to_owned(), |left| {
        format!("held {}.{:03}", left.as_secs(), left.subsec_millis())
    })
}

/// Ends once nobody can be waiting for an answer any more.
async fn abandoned(questions: &mpsc::Receiver<String>) {
    while !(questions.is_closed() && questions.is_empty()) {
        sleep(LAST_ANSWER_WITHIN / 10).await;
    }
    sleep(LAST_ANSWER_WITHIN).await;
}

fn read_questions() -> mpsc::Receiver<String> {
    let (sender, questions) = mpsc::channel(16);
    std::thread::spawn(move || {
        let mut input = io::stdin().lock();
        loop {
            let mut line = Vec::new();
            let read = input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).unwrap_or(0);
            if read as u64 == LONGEST_LINE && !line.ends_with(b"\n") {
                let _ = input.skip_until(b'\n');
            }
            if read == 0 || sender.blocking_send(String::from_utf8_lossy(&line).into()).is_err() {
                return;
            }
        }
    });
    questions
}
