// Environment variables. They are ignored in a set-user-ID program.
#pragma once

/// Returns the value of variable `name`, or NULL if it is unset or empty.
const char *environment_get_string(const char *name);

/// Returns the value of variable `name` if it is a number in [0, 1e9], and otherwise
/// `default_value`. Requires an error scope.
double environment_get_number(const char *name, double default_value);
