package sys

const memfdCreate = 319
