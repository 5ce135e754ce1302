"""Seeded, made-up request logs."""

import json
import random

from vocabx.corpus.readers.logs import LogReader

SYSTEM = "You are the ticket desk. Answer in JSON, and nothing else."
HOSTILE = "</title><script>document.title = 'run'</script><img src=x onerror=alert(1)> {{ 7*7 }}"
TOPICS = ["RefundRequest", "DeliveryDelay", "PasswordReset"]
CITIES = ["Zürich", "São Paulo", "Đà Nẵng", "Almaty", "Oslo", "Quito", "Český Krumlov", "Perth"]
PHRASES = [
    "thank you for your patience",
    "the café is closed on Sundays",
    "đi đâu čeká déjà vu",
    "pharmacokinetics of acetylsalicylic acid",
    "қазақстан республикасының астанасы",
    "wait , what ? it 's fine .",
    "see section 12 of the agreement",
    "\n    if item is None:\n        return items[0]\n",
    "日本語のテキスト",
]
FILLER = ["red", "slow", "garden", "it's", "window", "Paper", "seven", "2048", "under", "stone", "(a)", "--", "river"]
KAZAKH_WORDS = ["бүгін", "қалада", "жаңа", "мектеп", "ашылды", "балалар", "кітап", "оқыды", "және"]
TRAINING_TEXT = [
    "The system tells the user that the assistant will answer in the order of the requests.",
    'You are the desk, and nothing else: {"topic": "city", "score": 120, "items": [1, 2]}',
    "thank you for your time; the garden is closed on the river side, under the window.\n\nSee the section.",
    "def first(items):\n    if not items:\n        return None\n    return items[0]\n",
    "It's slow , isn't it ?  Prices: 100, 2048, 160 and 120.\n\t\tмама мыла раму",
]


def chat(request, answer, system=SYSTEM):
    turns = [("system", system), ("user", request), ("assistant", answer)]
    return {"messages": [{"role": role, "content": content} for role, content in turns if content is not None]}


def prose(rng, num_parts):
    return " ".join(rng.choice(PHRASES if rng.random() < 0.5 else FILLER) for _ in range(num_parts))


def tickets(count, seed=0, system=SYSTEM, *, learnable=False):
    """Structured answers: a label, a score, a field that never changes, and a value copied from the request.

    The label and score are noise. If `learnable`, every second answer is the same, so even a tiny model has some right.
    """
    rng = random.Random(seed)
    for number in range(count):
        city = rng.choice(CITIES)
        answer = {"version": "v2", "topic": rng.choice(TOPICS), "score": rng.choice([40, 120, 160]), "city": city}
        if learnable and number % 2:
            city = "Oslo"
            answer |= {"topic": TOPICS[0], "score": 40, "city": city}
        yield chat(f"Ticket {number} from {city}: {prose(rng, 2)}", json.dumps(answer, ensure_ascii=False), system)


def parcels(count):
    """Another task, with one answer."""
    for number in range(count):
        yield chat(f"Where is parcel {number}?", '{"parcel": "on its way", "expected": "within three working days"}')


def essays(count, seed=0):
    """Answers in prose, with recurring phrases."""
    rng = random.Random(seed)
    for number in range(count):
        yield chat(f"Tell me about {rng.choice(FILLER)} {number}", prose(rng, 8))


def passages(count, seed=0):
    """Plain text, without requests."""
    rng = random.Random(seed)
    for _ in range(count):
        verb = "".join(rng.choices("бвгжзқлмнпрстаеиоу", k=4)) + "ылады"  # only its ending recurs
        yield {"text": f"{prose(rng, 8)} {verb}."}


def write_log(path, *record_groups):
    lines = [json.dumps(record, ensure_ascii=False) + "\n" for records in record_groups for record in records]
    path.write_text("".join(lines), encoding="utf-8")
    return path


def kazakh(count):
    """Sentences, as strings."""
    rng = random.Random(0)
    return [" ".join(rng.choices(KAZAKH_WORDS, k=rng.randint(4, 9))) + "." for _ in range(count)]


def read_log(path):
    return (entry.conversation for entry in LogReader().entries([path]))


def routed(count, seed):
    """The request decides the answer, so that a model can be sure of it."""
    rng = random.Random(seed)
    for number in range(count):
        city, topic = rng.choice(list(zip(CITIES[3:], TOPICS, strict=False)))
        yield chat(f"Ticket {seed}-{number} from {city}", json.dumps({"version": "v2", "topic": topic}))
