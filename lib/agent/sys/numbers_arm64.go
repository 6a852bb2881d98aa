package sys

const memfdCreate = 279
