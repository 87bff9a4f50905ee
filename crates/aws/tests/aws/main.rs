mod bucket;
mod loopback;
mod secrets;
mod tokens;
