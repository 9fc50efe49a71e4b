# Adds up the closing lines of cmocka, busted, `moonfuse test` and pytest in a log, and prints: passed failed skipped.
/^\[  PASSED  \] [0-9]+ test/ { passed += $4 }
/^\[  FAILED  \] [0-9]+ test/ { failed += $4 }
/^\[  SKIPPED \] [0-9]+ test/ { skipped += $4 }

/^[0-9]+ success(es)? \/ [0-9]+ failures? \/ [0-9]+ errors? \/ [0-9]+ pending/ {
  passed += $1
  failed += $4 + $7
  skipped += $10
}

/^[0-9]+ examples?: [0-9]+ passed, [0-9]+ failed/ {
  passed += $3
  failed += $5
}

/^[0-9]+ [a-z]+(, [0-9]+ [a-z]+)* in [0-9.]+s/ {
  for (i = 1; $i != "in"; i += 2) {
    if ($(i + 1) ~ /^passed/) passed += $i
    if ($(i + 1) ~ /^(failed|error)/) failed += $i
    if ($(i + 1) ~ /^(skipped|xfailed)/) skipped += $i
  }
}

END { print passed + 0, failed + 0, skipped + 0 }
