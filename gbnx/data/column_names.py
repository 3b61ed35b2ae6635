"""What a column's name suggests about its role. The patterns match the result of `split_words`."""

import re
from collections.abc import Hashable
from functools import lru_cache

IDENTIFIER_NAME = re.compile(r"(.* )?(id|identifier)( .*)?")
SERIAL_NUMBER_NAME = re.compile(r"(.* )?(no|nr)")  # Not "number": a "cell number" is a count.
DATE_NAME = re.compile(r"(.* )?(date|datum|dob)( .*)?")
MEASUREMENT_NAME = re.compile(
    r"(.* )?(t|mg|(time|day|week|month|year|age|dose|dosage|trial)s?)( .*)?"
)
GROUP_NAME = re.compile(
    rf"{IDENTIFIER_NAME.pattern}|(subj(ect)?|patient|participant|person|individual|respondent"
    r"|family|household|firm|company|school|class(room)?|hospital|clinic|cent(er|re)|country|state"
    r"|county|city|store|batch|cluster|litter|cage|animal|plot|unit|entity)"
    r"( ?(id|no|nr|num|number|code|name))?"
)
TIME_NAME = re.compile(
    r"t|(.* )?(date|datetime|timestamp|timepoint)( .*)?|(time|year|yr|quarter|month|week|days?"
    r"|hour|visit|wave|period|occasion|session|step)( (no|nr|num|number|point|index|id))?"
)


@lru_cache(4096, typed=True)
def split_words(name: Hashable) -> str:
    """Return `name` as lowercase words: "PatientID" and "patient_id" both give "patient id"."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", str(name)).replace("#", " no ")
    return re.sub(r"[\W_]+", " ", spaced).strip().lower()
