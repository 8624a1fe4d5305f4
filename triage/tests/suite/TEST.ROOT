# Every test here fails on purpose.
