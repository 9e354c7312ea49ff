"""Loads a folder of skills as an agent made with google-adk would. The arguments are it and the lock."""

import sys

from google.adk.skills import load_skills_from_dir

import facevalue

folder, lock = sys.argv[1:]
# Each line of input asks for one more load, since the framework takes seconds to import.
for _ in sys.stdin:
    try:
        skills = load_skills_from_dir(facevalue.approved(folder, lock=lock))
    except facevalue.MetadataRejected as refusal:
        print(refusal, flush=True)
    else:
        print([skill.instructions for skill in skills], flush=True)
