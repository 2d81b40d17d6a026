//! Recipes, the race catalogue and timelines, through the public interface.

mod catalogue;
mod checker;
mod drawing;
mod nodes;
mod playing;
