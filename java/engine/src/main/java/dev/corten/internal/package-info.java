/**
 * DJL's contracts: the engine, its managers and its model, built from the rooms below. Nothing here
 * or in those is API, even where it is public.
 */
package dev.corten.internal;
