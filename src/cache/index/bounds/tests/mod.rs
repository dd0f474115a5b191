mod cut;
mod overflow;
