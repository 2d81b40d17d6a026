//! `leasehold recipe`.

use std::num::NonZero;
use std::path::PathBuf;

use clap::ValueEnum;
use indicatif::HumanCount;
use leasehold_model::Verdict;
use leasehold_model::races::{Algorithm, Custom, Design};
use leasehold_model::recipe::{Fault, Property, Report, Seconds};

use crate::exit::{Exit, Failure, Outcome};
use crate::output::{self, Output};
use crate::{args, files, junit, progress};

/// Check a common kind of lock with your own timings and faults
///
/// It builds a model of the algorithm, and tries every order in which the clients' steps and the
/// faults can happen. Times are whole seconds. Exits 0 if the search was complete and found no
/// violation, 1 on a violation, and 4 if it was cut short or proved nothing.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  leasehold recipe watchdog --lease 30s --work 1m --fault outage
  leasehold recipe redlock --fault restart,lost-request --restart-delay 30s
  leasehold recipe lease-row --fault pause --property no-lost-update --junit lock.xml")]
pub(crate) struct Args {
    #[arg(value_enum, ignore_case = true)]
    lock: Lock,
    /// The TTL, or how far ahead the row's expiry is set
    #[arg(long, value_name = "DURATION", value_parser = seconds, default_value = "30s")]
    lease: Seconds,
    /// How often the holder renews; 0 for never [default: a third of the lease for watchdog, else 0]
    #[arg(long, value_name = "DURATION", value_parser = seconds)]
    renew_every: Option<Seconds>,
    /// The holder stops this long before its lease ends [default: 1% for redlock; the others never stop]
    #[arg(long, value_name = "DURATION", value_parser = seconds)]
    margin: Option<Seconds>,
    /// How many servers Redlock uses [default: 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=7))]
    nodes: Option<u8>,
    /// Release the lock without checking who owns it
    #[arg(long)]
    blind_release: bool,
    /// The row's expiry is set and judged by each client's clock, not the database's
    #[arg(long)]
    client_clock: bool,
    /// How many clients, each of which tries once
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(2..=4))]
    clients: u8,
    /// The longest that a holder works [default: a third of the lease]
    #[arg(long, value_name = "DURATION", value_parser = seconds)]
    work: Option<Seconds>,
    /// The faults that may happen. Each happens at most once in a run, so name it twice to allow
    /// two [default: nothing]
    #[arg(long, value_name = "FAULT,...", value_enum, value_delimiter = ',', ignore_case = true)]
    fault: Vec<FaultName>,
    /// The properties to check. `exclusion` means that two holders never overlap
    #[arg(
        long,
        value_name = "PROPERTY,...",
        value_enum,
        value_delimiter = ',',
        ignore_case = true,
        default_value = "exclusion"
    )]
    property: Vec<PropertyName>,
    /// How far the last client's wall clock is ahead
    #[arg(long, value_name = "DURATION", value_parser = seconds, default_value = "0s")]
    skew: Seconds,
    /// How much the first client's clock runs slow, in whole percent
    #[arg(long, value_name = "PERCENT", value_parser = args::percentage)]
    drift: Option<f64>,
    /// How long a server that restarts stays down
    #[arg(long, value_name = "DURATION", value_parser = seconds, default_value = "0s")]
    restart_delay: Seconds,
    /// How far a server's clock jumps [default: the lease]
    #[arg(long, value_name = "DURATION", value_parser = seconds)]
    clock_jump: Option<Seconds>,
    /// How much time each run covers [default: the work and then a lease]
    #[arg(long, value_name = "DURATION", value_parser = seconds)]
    horizon: Option<Seconds>,
    /// The step in which the model's time moves [default: the longest that divides every timing]
    #[arg(long, value_name = "DURATION", value_parser = seconds)]
    tick: Option<Seconds>,
    /// Stop after this many states, and call the search incomplete
    #[arg(long, value_name = "N", default_value = "2000000")]
    max_states: NonZero<usize>,
    /// Also write the result as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Draw a violation as a self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Lock {
    /// One Redis key, with a watchdog that renews its TTL
    Watchdog,
    /// A key on each of several Redis servers, held while a majority have it
    Redlock,
    /// A SQL row with an owner, an expiry and a token
    LeaseRow,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum FaultName {
    Crash,
    Pause,
    #[value(alias = "delayed-request")]
    SlowRequest,
    #[value(alias = "delayed-reply")]
    SlowReply,
    LostRequest,
    LostReply,
    LateWrite,
    Outage,
    Restart,
    Failover,
    ClockJump,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum PropertyName {
    Exclusion,
    Fencing,
    #[value(alias = "NoLostUpdate")]
    NoLostUpdate,
    #[value(alias = "NoOrphan")]
    NoOrphan,
}

pub(super) fn run(args: &Args, out: Output) -> Outcome {
    let custom = args.custom()?;
    files::check_writable([&args.junit, &args.html])?;
    let name = args.lock.to_possible_value().map(|it| it.get_name().to_owned()).unwrap_or_default();
    let spinner = progress::spinner();
    let report = custom
        .run(&name, |states| spinner.set_message(format!("{} states", HumanCount(states as u64))));
    drop(spinner);
    let mut report = report.map_err(Failure::usage)?;
    report.bounds.insert(0, describe(&name, custom.design));
    let text = report
        .timeline
        .as_ref()
        .map_or_else(|| report.to_string(), |it| it.to_text(output::width()));
    out.result(&report, text.replace("`max_states`", "--max-states"))?;
    files::save(args.junit.as_deref(), || {
        junit::render("recipe", report.seconds, &[test_case(name, &report)])
    })?;
    if let Some(timeline) = &report.timeline {
        files::save(args.html.as_deref(), || timeline.to_html())?;
    }
    Ok(match report.verdict {
        Verdict::Violated => Exit::VIOLATED,
        _ if report.holds() => Exit::DONE,
        _ => Exit::INCOMPLETE,
    })
}

fn describe(name: &str, design: Design) -> String {
    let renewal =
        design.renew_every.map_or("never renewed".into(), |it| format!("renewed every {it}s"));
    let margin =
        design.margin.map_or("keeps no deadline".into(), |it| format!("stops {it}s early"));
    format!("{name}: a lease of {}s, {renewal}; the holder {margin}", design.lease)
}

fn test_case(name: String, report: &Report) -> junit::Case {
    let result = match report.violated() {
        Some(property) => {
            junit::Verdict::Violated { property: property.into(), text: report.to_string() }
        }
        None if report.holds() => junit::Verdict::Passed,
        None => junit::Verdict::Incomplete(report.to_string()),
    };
    junit::Case { name, seconds: report.seconds, result, output: report.bounds.join("\n") }
}

fn seconds(text: &str) -> Result<Seconds, String> {
    let length = args::duration(text).map_err(|error| error.to_string())?;
    let whole = Seconds::try_from(length.as_secs()).ok().filter(|_| length.subsec_nanos() == 0);
    whole.ok_or_else(|| {
        "the model counts whole seconds; multiply every timing by ten or more".into()
    })
}

impl Args {
    fn custom(&self) -> Outcome<Custom> {
        let algorithm = match self.lock {
            Lock::Watchdog => Algorithm::Watchdog,
            Lock::Redlock => Algorithm::Redlock,
            Lock::LeaseRow => Algorithm::LeaseRow,
        };
        if self.nodes.is_some() && algorithm != Algorithm::Redlock {
            return Err(Failure::usage("only redlock has --nodes"));
        }
        if self.client_clock && algorithm != Algorithm::LeaseRow {
            return Err(Failure::usage("only lease-row has --client-clock"));
        }
        if self.lease == 0 {
            return Err(Failure::usage("--lease must be at least 1s"));
        }
        let published = Design::published(algorithm, self.lease);
        let design = Design {
            nodes: self.nodes.map_or(published.nodes, usize::from),
            renew_every: self.renew_every.or(published.renew_every).filter(|every| *every > 0),
            margin: self.margin.or(published.margin),
            blind_release: self.blind_release,
            client_clock: self.client_clock,
            ..published
        };
        let faults = self.fault.iter().map(|fault| match fault {
            FaultName::Crash => Fault::Crash,
            FaultName::Pause => Fault::Pause,
            FaultName::SlowRequest => Fault::SlowRequest,
            FaultName::SlowReply => Fault::SlowReply,
            FaultName::LostRequest => Fault::LostRequest,
            FaultName::LostReply => Fault::LostReply,
            FaultName::LateWrite => Fault::LateWrite,
            FaultName::Outage => Fault::Outage,
            FaultName::Restart => Fault::Restart,
            FaultName::Failover => Fault::Failover,
            FaultName::ClockJump => Fault::ClockJump,
        });
        let properties = self.property.iter().map(|property| match property {
            PropertyName::Exclusion => Property::Exclusion,
            PropertyName::Fencing => Property::Fencing,
            PropertyName::NoLostUpdate => Property::NoLostUpdate,
            PropertyName::NoOrphan => Property::NoOrphan,
        });
        Ok(Custom {
            design,
            clients: self.clients.into(),
            work: self.work.unwrap_or(self.lease / 3),
            faults: faults.collect(),
            properties: properties.collect(),
            skew: self.skew,
            // Rounded up, so that a small drift is not taken for none.
            drift: (self.drift.unwrap_or(0.0) * 100.0 - 1e-9).ceil() as u32,
            restart_delay: self.restart_delay,
            clock_jump: self.clock_jump.unwrap_or(self.lease),
            horizon: self.horizon,
            tick: self.tick,
            max_states: self.max_states.get(),
        })
    }
}
