# Answers with a normal distribution.
source: diabetes
